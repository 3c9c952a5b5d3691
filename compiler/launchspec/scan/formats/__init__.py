"""One module for each file format in which a vLLM start can be found."""
