"""Find the vLLM starts in users' existing files, for `lint` and `import`. Nothing is run."""
