"""Pack, sign, read and verify release bundles."""
