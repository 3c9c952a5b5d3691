"""Check a launch against its model's config.json: heads, context length and KV pool."""
