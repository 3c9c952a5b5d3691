"""Recognize generated files by their content, since no list of them is kept.

A launch file has a header comment. JSON cannot have one, so each folder of JSON files has a marker file.
"""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from launchspec.pipeline.render.output import HEADER, Output, has_header

_HEAD_BYTES = 512

_CONFLICT_START = re.compile(rb"^<{7,} [^\n]*\n", re.M)
MARKER = ".launchspec"
_MARKER_CONTENT = f"# {HEADER}, which overwrites and removes the *.json files in this folder.\n".encode()

# The rest of the output folder is never read: it may contain another project's output.
FOLDERS = ("launch", "fla", "warmup", "trace")


def with_markers(outputs: Iterable[Output]) -> Iterator[Output]:
    """Yield the outputs, with a marker file before the first file of each JSON folder."""
    marked = set()
    for output in outputs:
        if output.path.endswith(".json"):
            folder = posixpath.dirname(output.path)
            if folder not in marked:
                marked.add(folder)
                yield Output(posixpath.join(folder, MARKER), _MARKER_CONTENT, output.origin)
        yield output


def list_files(root: str, prefix: str = "") -> Iterator[str]:
    """Yield every file and symlink in the folders that launchspec writes to."""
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
    """Return whether a file has launchspec's header, or is JSON in a folder that has a marker file."""
    full = os.path.join(root, path)
    if os.path.islink(full) or not os.path.isfile(full):
        return False
    if path.endswith(".json"):
        return is_owned(root, posixpath.join(posixpath.dirname(path), MARKER))
    return has_header(head_of(full))


def head_of(path: str | Path) -> bytes:
    """Read the start of a file, where a header would be, dropping a merge conflict's first marker."""
    return _CONFLICT_START.sub(b"", _read_start(path, _HEAD_BYTES))


def is_table(path: str | Path) -> bool:
    """Return whether a JSON file is a warmup table, a trace table or a kernel's choices."""
    return is_kernel_file(path) or _has_own_name(path, r'"format":\s*\d+,\s*"name"')


def is_kernel_file(path: str | Path) -> bool:
    """Return whether a JSON file has the choices of the kernel that it is named after."""
    return _has_own_name(path, '"kernel_name"')


def is_other_json(path: str) -> bool:
    """Return whether a file is JSON but not a table. A blank or invalid file counts as a damaged table."""
    try:
        return path.endswith(".json") and not is_table(path) and bool(json.loads(Path(path).read_bytes()))
    except (ValueError, RecursionError, PermissionError):
        return False


def _has_own_name(path: str | Path, key: str) -> bool:
    # Searched as text, so that a file with a merge conflict is still recognized.
    pattern = rf"{key}:\s*{re.escape(json.dumps(Path(path).stem))}".encode()
    return re.search(pattern, _read_start(path, 2**27)) is not None


def _read_start(path: str | Path, size: int) -> bytes:
    try:
        with open(path, "rb") as stream:
            return stream.read(size)
    except PermissionError:
        return b""
