"""Describe drift: why a file is listed, its diff, and the command that fixes it."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from launchspec.base.merge_conflicts import find_conflict
from launchspec.base.problems import SourceFile
from launchspec.base.text_diff import unified_diff
from launchspec.pipeline.write.compare import Drift, DriftState

_MEANINGS = {
    "missing": "the specs make it, but it is not there",
    "stale": "it differs from what the specs make",
    "orphaned": "no spec makes it any more",
    "foreign": "it is in the way, and launchspec did not write it",
}


class Description(NamedTuple):
    """One drifted file, as it is shown to the user."""

    path: str  # including the output folder
    state: DriftState
    reason: str
    spec: str | None  # the file and line that make it
    diff: list[str]  # from the file on disk to the expected one


def describe_drift(drift: Drift, out: str, with_diff: bool = True) -> Description:
    """Describe a drifted file in the output folder `out`. Without `with_diff`, the file is not read."""
    path = os.path.join(out, drift.path)
    reason, diff = _reason_and_diff(drift, path) if with_diff else (_MEANINGS[drift.state], [])
    spec = f"{drift.output.origin.file.name}:{drift.output.origin.line}" if drift.output else None
    return Description(path, drift.state, reason, spec, diff)


def folder_options(specs: str, out: str) -> list[str]:
    """Return the options that `generate` needs for these folders, leaving out defaults."""
    return ["--specs", specs] * (specs != "specs") + ["--out", out] * (out != "generated")


def _reason_and_diff(drift: Drift, path: str) -> tuple[str, list[str]]:
    new = drift.output.content if drift.output else b""
    old = Path(path).read_bytes() if os.path.isfile(path) else b""
    if drift.state == "stale":
        if old == new:
            return "it is not executable", []
        if at := find_conflict(SourceFile(path, old.decode(errors="replace"))):
            fix = "resolve the specs alone, and generate again"
            return f"it holds a merge conflict at line {at.line}; {fix}", []
        if old.replace(b"\r\n", b"\n") == new:
            fix = "`eol=lf` in .gitattributes keeps git from changing them"
            return f"only its line ends differ (CRLF); {fix}", []
        if old.rstrip() == new.rstrip():
            return "only the newline at its end differs; keep formatters away from generated files", []
    before, after = _lines(old, path), _lines(new, path)
    if before == after and drift.state == "stale":
        return "only its layout differs; keep formatters away from generated files", []
    diff = list(unified_diff(before, after, f"{path} (on disk)", f"{path} (from the specs)"))
    return _MEANINGS[drift.state], diff


def _lines(content: bytes, path: str) -> list[str]:
    text = content.decode(errors="replace")
    if path.endswith(".json"):
        # FLA's files are one long line.
        with contextlib.suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text), indent=1)
    return text.splitlines()
