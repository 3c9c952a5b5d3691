"""Optimizations of vLLM's start other than kernel warmup: caches, early imports and recorded results."""
