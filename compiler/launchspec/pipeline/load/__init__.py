"""Stage 1: read YAML and launch files into plain data that knows its positions."""
