"""The `docker-run` target."""

from launchspec.render.targets._docker_run.script import Writer

__all__ = ["Writer"]
