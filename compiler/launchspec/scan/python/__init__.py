"""Read Python programs by their syntax tree, with nothing run."""
