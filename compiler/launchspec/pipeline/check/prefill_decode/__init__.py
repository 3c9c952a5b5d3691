"""Rule pair-disagrees: the halves of a prefill/decode pair differ in what their KV connector needs."""
