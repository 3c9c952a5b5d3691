"""What the targets for Kubernetes add to a launch by themselves, and the option `without`."""

from __future__ import annotations

from launchspec.pipeline.resolve.launch.model import Target

PROBES = {
    "startup-probe": "startupProbe",
    "readiness-probe": "readinessProbe",
    "liveness-probe": "livenessProbe",
}


def adds(target: Target, addition: str) -> bool:
    without = target.options.get("without", ())
    return without != "all" and addition not in without
