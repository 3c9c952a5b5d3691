"""Stage 5: turn resolved values into paths and bytes, touching no file."""
