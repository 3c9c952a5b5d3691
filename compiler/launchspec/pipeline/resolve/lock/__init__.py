"""The lock: what launches refer to, what it was resolved to, and launches with that filled in."""
