"""Comparing launches, revisions and bundles by meaning. The pipeline never imports this."""
