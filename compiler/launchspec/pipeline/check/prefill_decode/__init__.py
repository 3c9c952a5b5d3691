"""Whether the halves of a prefill/decode pair agree on what their KV connector needs."""
