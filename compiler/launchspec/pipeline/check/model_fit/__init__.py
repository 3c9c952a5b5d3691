"""Whether a launch fits its model: heads, context and KV pool."""
