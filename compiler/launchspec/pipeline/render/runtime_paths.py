"""Work out where a started launch finds its tables, its cache and the runtime."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from launchspec.base.late_text import Parts, Variable
from launchspec.base.problems import Position
from launchspec.base.rules import Rule
from launchspec.base.value_text import as_text
from launchspec.pipeline.render.snapshot import Snapshot
from launchspec.pipeline.resolve.launch.model import ROOT, Launch, Target
from launchspec.pipeline.resolve.sections import cache

CONTAINER_ROOT = "/opt/launchspec"
# Under the root of a bundle, and of a container. A project's output folder has none.
RUNTIME_FOLDER = "runtime"
RUNTIME_PACKAGE = f"{RUNTIME_FOLDER}/launchspec_runtime"
CONTAINER_RUNTIME = f"{CONTAINER_ROOT}/{RUNTIME_FOLDER}"
# Python runs this folder's sitecustomize at startup. An installed runtime does not need it.
_SITE = "launchspec_runtime/_site"
_VOLUME_FIELDS = re.compile(r"(?:\$\{[^}]*\}|[^:])+").findall


class Mounts:
    """The mounts that a container needs under /opt/launchspec, except those that `in-image` lists."""

    def __init__(self, launch: Launch, target: Target) -> None:
        in_image = target.options.get("in-image", ())
        self.tables = [] if "tables" in in_image else launch.table_paths
        self.runtime = launch.needs_runtime and "runtime" not in in_image
        self.paths = [*self.tables, RUNTIME_PACKAGE] if self.runtime else self.tables
        self._cache = launch.cache if cache.VARIABLE in launch.env else None
        # The start cache is never committed, so its folder may be missing.
        self.start_cache = bool(self._cache and self._cache.start and "tables" not in in_image)
        if "tables" not in in_image and "bundle-image" not in target.options:
            self._check_root_paths(launch, target)
        self.snapshot = Snapshot(launch, target, CONTAINER_ROOT)

    def python_path(self, folder: str = CONTAINER_RUNTIME) -> str:
        """Return the PYTHONPATH for a runtime whose package is mounted in `folder`."""
        return f"{folder}:{folder}/{_SITE}" if self.snapshot.launch.starts_early else folder

    def add_runtime_to_env(self, folder: str = CONTAINER_RUNTIME) -> None:
        """Put the runtime first on the snapshot's PYTHONPATH, if the runtime is mounted."""
        if self.runtime:
            self.snapshot.prepend_python_path(self.python_path(folder))

    def cache_volume(self) -> tuple[Parts, Parts] | None:
        """Return the source and path of the cache's mount, or None if the launch's own volumes cover it."""
        if not self._cache:
            return None
        path = self.snapshot.env[cache.VARIABLE].parts
        text = "".join(map(str, path))
        for mounted, is_writable, at in self._volumes():
            if f"{text}/".startswith(f"{mounted.rstrip('/')}/") and is_writable and not self._cache.volume:
                return None
            if mounted.rstrip("/") == text:
                why = "cache.volume names another" if is_writable else "it is read-only"
                message = f"a volume is mounted at the cache's path, and {why}"
                raise Rule.BAD_CONTAINER.error(message, at, self._cache.at, hint="remove that volume")
        return (self._cache.volume,) if self._cache.volume else path, path

    def _volumes(self) -> Iterator[tuple[str, bool, Position]]:
        """Yield each path that the launch itself mounts, whether it is writable, and its position."""
        target, value = self.snapshot.target, self.snapshot.container.get("volumes")
        for volume in value.data if value and isinstance(value.data, list) else ():
            assert value
            if isinstance(volume, dict):
                yield as_text(volume.get("target", "")), not volume.get("read_only"), value.at
            else:
                fields = _VOLUME_FIELDS(as_text(volume)) or [""]
                yield fields[min(1, len(fields) - 1)], "ro" not in ",".join(fields[2:]).split(","), value.at
        for mount in target.options.get("container", {}).get("volumeMounts") or ():
            yield str(mount.get("mountPath")), not mount.get("readOnly"), target.at

    def _check_root_paths(self, launch: Launch, target: Target) -> None:
        """Check that each path under LAUNCHSPEC_ROOT that a setting uses is mounted."""
        mounted = tuple(f"/{path}" for path in (*self.tables, *[f"{cache.START_FOLDER}/"] * self.start_cache))
        for _, setting in launch.late_settings:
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
