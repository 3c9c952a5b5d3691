"""Drift in words: why a file is listed, its diff, and the command that puts it right."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

from launchspec.diagnostics import SourceFile, SpecError
from launchspec.load._text import refuse_conflict_markers
from launchspec.write._diffs import unified_diff
from launchspec.write.compare import Drift, State

_MEANINGS = {
    "missing": "the specs make it, but it is not there",
    "stale": "it differs from what the specs make",
    "orphaned": "no spec makes it any more",
    "foreign": "it is in the way, and launchspec did not write it",
}


class Description(NamedTuple):
    """One file that has drifted, for people."""

    path: str  # with the output folder
    state: State
    reason: str
    spec: str | None  # the file and line that make it
    diff: list[str]  # from what is there to what should be


def describe_drift(drift: Drift, out: str, with_diff: bool = True) -> Description:
    """The description of a file in the output folder `out`. Without `with_diff`, the file is not read."""
    path = os.path.join(out, drift.path)
    reason, diff = _reason_and_diff(drift, path) if with_diff else (_MEANINGS[drift.state], [])
    spec = f"{drift.output.origin.file.name}:{drift.output.origin.line}" if drift.output else None
    return Description(path, drift.state, reason, spec, diff)


def folder_options(specs: str, out: str) -> list[str]:
    """The options that `generate` needs for these folders."""
    return ["--specs", specs] * (specs != "specs") + ["--out", out] * (out != "generated")


def _reason_and_diff(drift: Drift, path: str) -> tuple[str, list[str]]:
    new = drift.output.content if drift.output else b""
    old = b""
    if os.path.isfile(path):
        with open(path, "rb") as stream:
            old = stream.read()
    if drift.state == "stale":
        if old == new:
            return "it is not executable", []
        try:
            refuse_conflict_markers(SourceFile(path, old.decode(errors="replace")))
        except SpecError as error:
            line = error.problems[0].positions[0].line
            return (
                f"it holds a merge conflict at line {line}; resolve the specs alone, and generate again",
                [],
            )
        if old.replace(b"\r\n", b"\n") == new:
            return (
                "only its line ends differ (CRLF); `eol=lf` in .gitattributes keeps git from changing them",
                [],
            )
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
        try:
            text = json.dumps(json.loads(text), indent=1)
        except (ValueError, RecursionError):
            return text.splitlines()
    return text.splitlines()
