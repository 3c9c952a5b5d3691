"""What imported launches have in common, as bases, overlays and matrices."""
