"""Which files in the output folder are launchspec's. There is no list of them: each file shows it."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Iterator

from launchspec.render._header import has_header
from launchspec.render.output import HEADER, Output
from launchspec.write._signs import head_of

MARKER = ".launchspec"
MARKER_CONTENT = f"# {HEADER}, which overwrites and removes the *.json files in this folder.\n".encode()
STAGING = ".launchspec-staging"
# The rest of the output folder is never looked at: it may hold another project's output.
FOLDERS = ("launch", "fla", "warmup", "trace")


def with_markers(outputs: Iterable[Output]) -> Iterator[Output]:
    """The outputs, with a marker before the first file of each JSON folder."""
    marked = set()
    for output in outputs:
        if output.path.endswith(".json"):
            folder = posixpath.dirname(output.path)
            if folder not in marked:
                marked.add(folder)
                yield Output(posixpath.join(folder, MARKER), MARKER_CONTENT, output.origin)
        yield output


def list_files(root: str, prefix: str = "") -> Iterator[str]:
    """Every file and link in the folders that launchspec writes to."""
    try:
        entries = list(os.scandir(os.path.join(root, prefix)))
    except FileNotFoundError:
        return
    for entry in entries:
        if not prefix and entry.name not in FOLDERS:
            continue
        if not entry.is_dir(follow_symlinks=False):
            yield prefix + entry.name
        elif not entry.name.startswith("."):
            yield from list_files(root, f"{prefix}{entry.name}/")


def is_owned(root: str, path: str) -> bool:
    full = os.path.join(root, path)
    if os.path.islink(full) or not os.path.isfile(full):
        return False
    if path.endswith(".json"):
        return is_owned(root, posixpath.join(posixpath.dirname(path), MARKER))
    return has_header(head_of(full))
