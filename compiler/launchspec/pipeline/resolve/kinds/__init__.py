"""The kinds other than launches: kernel choices, warmup tables, traces and bundles."""
