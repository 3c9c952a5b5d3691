"""One module for each format that can hold a vLLM start. Each follows `Format`, and `detect.py` lists it."""
