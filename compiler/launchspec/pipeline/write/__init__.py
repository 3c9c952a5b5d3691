"""Stage 6: write the rendered files, or compare them with what is on disk."""
