"""Move the settings that imported launches share into bases, overlays and matrices."""
