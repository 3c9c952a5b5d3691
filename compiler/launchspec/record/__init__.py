"""Record and verify kernel choices and warmup: the `record`, `kernels` and `warmup` commands."""
