"""Exports, records and verifies kernel choices. The pipeline never imports this."""
