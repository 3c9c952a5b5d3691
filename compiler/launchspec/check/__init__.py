"""Stage 4: rules over resolved launches."""
