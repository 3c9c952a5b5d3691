"""Stage 4: findings about what was resolved. `_table.py` lists the checks."""
