"""Facts about vLLM releases, FLA releases, GPUs and images."""
