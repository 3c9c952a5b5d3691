"""The `kubernetes` target."""

from launchspec.render.targets.kubernetes.manifest import Writer

__all__ = ["Writer"]
