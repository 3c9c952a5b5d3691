"""What shortens vLLM's start beyond its kernels: caches, early imports, and what a recording knows."""
