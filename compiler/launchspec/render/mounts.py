"""Where a started launch finds its tables and the runtime."""

from __future__ import annotations

from itertools import pairwise

from launchspec._rules import Rule
from launchspec.load.parts import Variable
from launchspec.render.snapshot import Snapshot
from launchspec.resolve._launch.model import ROOT, Launch, Target

CONTAINER_ROOT = "/opt/launchspec"
# Under the root of a bundle, and of a container. A project's output folder has none.
RUNTIME_FOLDER = "runtime"
RUNTIME_PACKAGE = f"{RUNTIME_FOLDER}/launchspec_runtime"


class Mounts:
    """What a container needs under /opt/launchspec, less what the target says that its image has."""

    def __init__(self, launch: Launch, target: Target) -> None:
        in_image = target.options.get("in-image", ())
        self.tables = [] if "tables" in in_image else launch.table_paths
        self.runtime = launch.needs_runtime and "runtime" not in in_image
        self.paths = [*self.tables, RUNTIME_PACKAGE] if self.runtime else self.tables
        if "tables" not in in_image and "bundle-image" not in target.options:
            self._check_reads(launch, target)
        self.snapshot = Snapshot(launch, target, CONTAINER_ROOT)

    def _check_reads(self, launch: Launch, target: Target) -> None:
        mounted = tuple(f"/{path}" for path in self.tables)
        for _, setting in launch.reading:
            for value in (case.value for case in setting.cases if case.value):
                for part, following in pairwise((*value.parts, "")):
                    reads_root = isinstance(part, Variable) and part.name == ROOT
                    if reads_root and not str(following).startswith(mounted):
                        raise Rule.TARGET_CANNOT_HOLD.error(
                            f"{setting.key} reads {ROOT}, under which the {target.name} target "
                            "mounts only this launch's tables",
                            value.at,
                            hint="write the path that it has in the container",
                        )
