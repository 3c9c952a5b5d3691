"""Preflight: vLLM's own start-up, run with no GPU. `dry/` is the part that runs in vLLM's Python."""
