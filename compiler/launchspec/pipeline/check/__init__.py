"""Stage 4: find mistakes in resolved launches. `registry.py` lists the checks."""
