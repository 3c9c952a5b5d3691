"""The small files that the checks of a start can reach from the specs. No path of the host is tried."""

from __future__ import annotations

import posixpath
from functools import cache, partial

from launchspec.pipeline.check.deployment.default_values import DefaultValues, Read
from launchspec.pipeline.check.deployment.path_arguments import named_paths
from launchspec.pipeline.check.deployment.volumes import is_under, mounts_of, path_inside
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.load.recording_source import read_optional
from launchspec.pipeline.resolve.launch.model import ModelConfig
from launchspec.pipeline.resolve.lock.entries import model_folder

# Where a volume's relative source counts from, with the output folder beside the specs.
LAUNCH_FILES = "../generated/launch"


class Files:
    """Reads each file once."""

    def __init__(self, subject: Subject) -> None:
        self._read = cache(partial(read_optional, subject.project.source))
        self._folders = {one.data.file: posixpath.dirname(one.path) for one in subject.documents}

    def of_model(self, config: ModelConfig | None) -> Read:
        """A reader of the model's files, by their names."""

        def read(name: str) -> str | None:
            if config and name == "config.json":
                return config.file.text
            return (
                self._read(posixpath.normpath(f"{config.folder}/{name}"))
                if config and config.folder
                else None
            )

        return read

    def of_paths(self, start: DefaultValues) -> Read:
        """A reader of what arguments name: through a volume with a relative source, or else from the spec."""

        def read(path: str) -> str | None:
            found = _through_volume(start, path)
            if found is None and not path.startswith(("/", "~")):
                places = (named.at for named in named_paths(start.serve) if is_under(path, named.path))
                folder = next((self._folders.get(at.file) for at in places), None)
                found = None if folder is None else posixpath.join(folder, path)
            repository, _, name = path.rpartition("/")
            text = self._read(posixpath.normpath(found)) if found else None
            return text or self._read(f"{model_folder(repository)}/{name}")

        return read


def _through_volume(start: DefaultValues, path: str) -> str | None:
    """A mounted file's path from the specs folder: "" where it has none, and None where it is not mounted."""
    inside = path_inside(start.container, path)
    mounts = [
        mount for mount in mounts_of(start.container) or () if inside and is_under(inside, mount.target)
    ]
    if not inside or not mounts:
        return None
    source, target = max(mounts, key=lambda mount: len(mount.target))
    return f"{LAUNCH_FILES}/{source}/{inside.removeprefix(target)}" if source.startswith(".") else ""
