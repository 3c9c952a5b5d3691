"""One module per target, each with a `Writer`."""
