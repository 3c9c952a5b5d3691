"""Preflight: run vLLM's own start-up with no GPU. `dry/` is the part that runs in vLLM's Python."""
