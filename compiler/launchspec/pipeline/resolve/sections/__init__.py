"""The registry of a layer's sections, and a reader for each section that becomes a field of Launch."""
