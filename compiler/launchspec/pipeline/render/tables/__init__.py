"""The files of the kinds other than launches: kernel choices, warmup tables and traces."""
