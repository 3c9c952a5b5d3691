"""Render the specs that are not launches: kernel choices, warmup tables and traces."""
