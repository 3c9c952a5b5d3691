"""Stage 3: merge layers and expand matrices into frozen, typed values."""
