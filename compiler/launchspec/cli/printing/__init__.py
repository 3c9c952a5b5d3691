"""Print results and problems, for all commands."""
