"""One module for each target, with a `Writer`. `registry.py` lists them."""
