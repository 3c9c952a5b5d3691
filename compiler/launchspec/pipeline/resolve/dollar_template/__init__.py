"""The `$template` language."""
