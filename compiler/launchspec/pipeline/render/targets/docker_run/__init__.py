"""The `docker-run` target."""
