"""One reader for each kind of file that people start vLLM from."""
