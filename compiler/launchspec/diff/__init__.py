"""Compare launches, git revisions and bundles by their settings, not by their text."""
