"""The sections that a layer can have: their table, and a reader for each that is a field of a launch."""
