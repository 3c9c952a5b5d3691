"""One module for each target, with a `Writer`. `_table.py` lists them."""
