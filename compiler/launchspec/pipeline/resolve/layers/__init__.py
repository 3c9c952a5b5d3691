"""Layers: a document's sections read into edits, and edits merged in order."""
