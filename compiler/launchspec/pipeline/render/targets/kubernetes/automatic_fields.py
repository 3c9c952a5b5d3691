"""The fields that the Kubernetes targets add by default, and the option `without` that turns them off."""

from __future__ import annotations

from launchspec.pipeline.resolve.launch.model import Target

PROBES = {
    "startup-probe": "startupProbe",
    "readiness-probe": "readinessProbe",
    "liveness-probe": "livenessProbe",
}


def adds(target: Target, addition: str) -> bool:
    """Return whether the target adds this automatic field, which it does unless `without` lists it."""
    without = target.options.get("without", ())
    return without != "all" and addition not in without
