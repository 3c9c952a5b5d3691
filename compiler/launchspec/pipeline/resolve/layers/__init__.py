"""Read each layer's sections into edits, and merge the edits of all layers in order."""
