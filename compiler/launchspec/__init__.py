"""A compiler for vLLM launch files, kernel choices and warmup tables."""

__version__ = "0.1.0"
