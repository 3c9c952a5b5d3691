"""The launch model, and how merged layers become its frozen values."""
