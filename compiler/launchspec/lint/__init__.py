"""Check the files that a team already has, in place, by the rules of `generate`."""
