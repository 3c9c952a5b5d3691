"""Jinja templates, built in or a user's, with the values and filters that all of them get."""
