"""Recognize generated files by their content, since no list of them is kept."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from launchspec.base.encoding import refuse_conflict_markers
from launchspec.base.problems import SourceFile, SpecError
from launchspec.pipeline.render.output import HEADER, Output, has_header

HEAD_BYTES = 512

_CONFLICT_START = re.compile(rb"^<{7,} [^\n]*\n", re.M)
MARKER = ".launchspec"
MARKER_CONTENT = f"# {HEADER}, which overwrites and removes the *.json files in this folder.\n".encode()
STAGING = ".launchspec-staging"
# The rest of the output folder is never looked at: it may hold another project's output.
FOLDERS = ("launch", "fla", "warmup", "trace")


def head_of(path: str | Path) -> bytes:
    """The start of a file, where a header would be. A merge conflict's first marker is left out."""
    try:
        with open(path, "rb") as stream:
            return _CONFLICT_START.sub(b"", stream.read(HEAD_BYTES))
    except PermissionError:
        return b""


def is_table(path: str | Path) -> bool:
    """Whether a JSON file is a warmup or trace table, or the choices of a kernel."""
    return is_kernel_file(path) or _has_own_name(path, r'"format":\s*\d+,\s*"name"')


def is_kernel_file(path: str | Path) -> bool:
    """Whether a JSON file holds the choices of the kernel that it is named after."""
    return _has_own_name(path, '"kernel_name"')


def is_other_json(path: str | Path) -> bool:
    """Whether a file holds data in JSON, and is no table. One that is blank or no JSON is a damaged table."""
    try:
        return not is_table(path) and bool(json.loads(Path(path).read_bytes()))
    except (ValueError, RecursionError, PermissionError):
        return False


def refuse_conflicts(*paths: Path) -> None:
    """Raise a SpecError at the first marker of an unfinished merge in these generated files."""
    try:
        for path in filter(Path.is_file, paths):
            refuse_conflict_markers(SourceFile(str(path), path.read_bytes().decode(errors="replace")))
    except SpecError as error:
        hint = "resolve the conflict in the specs alone, and run `launchspec generate`"
        raise SpecError(problem._replace(hint=hint) for problem in error.problems) from None


def _has_own_name(path: str | Path, key: str) -> bool:
    # Searched as text, so that a file is still known after a merge conflict.
    pattern = rf"{key}:\s*{re.escape(json.dumps(Path(path).stem))}".encode()
    try:
        with open(path, "rb") as stream:
            return re.search(pattern, stream.read(2**27)) is not None
    except PermissionError:
        return False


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
