"""Compare the output folder with freshly rendered files."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable
from typing import Literal, NamedTuple

from launchspec.base.rules import Rule
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.write import ownership

# "foreign": a file that launchspec did not write is where an output belongs.
DriftState = Literal["missing", "stale", "orphaned", "foreign"]


class Drift(NamedTuple):
    """One file in the output folder that does not match the specs."""

    path: str
    state: DriftState
    output: Output | None  # None for an orphan


class Comparison(NamedTuple):
    """The differences between an output folder and freshly rendered files."""

    drift: list[Drift]
    total: int  # the number of files that the specs generate, not counting folder markers


def compare(outputs: Iterable[Output], root: str | os.PathLike[str]) -> Comparison:
    """Compare the folder `root` with these outputs. Nothing is written."""
    root = os.fspath(root)
    if os.path.exists(root) and not os.path.isdir(root):
        raise Rule.FILE_IN_THE_WAY.error(
            f"the output folder {root} is a file", hint="name a folder with --out"
        )
    present = set(ownership.list_files(root))
    drift = []
    total = 0
    folders = set()
    marked = set()
    for output in ownership.with_markers(outputs):
        path = output.path
        folder, _, name = path.rpartition("/")
        if folder not in folders:
            folders.add(folder)
            _check_folder(root, folder, present)
        if name != ownership.MARKER:
            total += 1
        else:
            marked.add(folder)
        if path not in present:
            drift.append(Drift(path, "missing", output))
            continue
        present.remove(path)
        if not _matches(f"{root}/{path}", output):
            ours = ownership.is_owned(root, path) and not ownership.is_other_json(f"{root}/{path}")
            drift.append(Drift(path, "stale" if ours else "foreign", output))
    for path in sorted(present):
        is_json = path.endswith(".json")
        if ownership.is_owned(root, path) and (not is_json or ownership.is_table(f"{root}/{path}")):
            drift.append(Drift(path, "orphaned", None))
        elif is_json and posixpath.dirname(path) in marked:
            # FLA and the runtime would load it as if it were generated.
            drift.append(Drift(path, "foreign", None))
    return Comparison(drift, total)


def _check_folder(root: str, folder: str, present: set[str]) -> None:
    while folder:
        if folder in present:
            raise Rule.FILE_IN_THE_WAY.error(
                f"{root}/{folder} must be a folder, not a file or a link",
                hint="move it away: launchspec writes only inside the output folder",
            )
        folder = posixpath.dirname(folder)


def _matches(path: str, output: Output) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        if output.executable and not os.fstat(descriptor).st_mode & 0o100:
            return False
        return os.read(descriptor, len(output.content) + 1) == output.content
    finally:
        os.close(descriptor)
