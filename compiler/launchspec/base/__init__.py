"""Building blocks for every other package: problems, rules, YAML, text, files and git."""
