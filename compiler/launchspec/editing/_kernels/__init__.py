"""Kernel choices as a new spec, or as edits to one."""
