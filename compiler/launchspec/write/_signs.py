"""The signs in a file's bytes that launchspec wrote it, and that a merge has damaged it."""

from __future__ import annotations

import json
import re
from pathlib import Path

from launchspec.diagnostics import SourceFile, SpecError
from launchspec.load._text import refuse_conflict_markers

HEAD_BYTES = 512

_CONFLICT_START = re.compile(rb"^<{7,} [^\n]*\n", re.M)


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
