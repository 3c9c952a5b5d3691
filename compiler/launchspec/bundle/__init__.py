"""Release bundles: packing, signing and checking them. The pipeline never imports this."""
