"""Describe drift: why a file is listed, its diff, and the command that fixes it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from typing import NamedTuple

from launchspec.base.encoding import refuse_conflict_markers
from launchspec.base.problems import SourceFile, SpecError
from launchspec.pipeline.write.compare import Drift, State

_WINDOW = 300
_MEANINGS = {
    "missing": "the specs make it, but it is not there",
    "stale": "it differs from what the specs make",
    "orphaned": "no spec makes it any more",
    "foreign": "it is in the way, and launchspec did not write it",
}


class _WindowedMatcher(SequenceMatcher[str]):
    """Matches a few hundred lines at a time. A longer insertion gives a true diff, but not the shortest."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        shorter = min(len(old), len(new))
        tail = next((n for n in range(shorter) if old[-1 - n] != new[-1 - n]), shorter)
        old_end, new_end = len(old) - tail, len(new) - tail
        blocks: list[Match] = []
        a = b = 0
        while a < old_end and b < new_end:
            left, right = old[a : min(a + _WINDOW, old_end)], new[b : min(b + _WINDOW, new_end)]
            found = SequenceMatcher(None, left, right).get_matching_blocks()[:-1]
            for block in found:
                _add(blocks, Match(a + block.a, b + block.b, block.size))
            # What follows the last match may match what the window cut off, unless that is most of it.
            last = found[-1] if found else Match(0, 0, 0)
            near_end = max(last.a, last.b) + last.size > _WINDOW // 4
            a += last.a + last.size if near_end else len(left)
            b += last.b + last.size if near_end else len(right)
        _add(blocks, Match(old_end, new_end, tail))
        return [*blocks, Match(len(old), len(new), 0)]


def _add(blocks: list[Match], block: Match) -> None:
    if blocks and (blocks[-1].a + blocks[-1].size, blocks[-1].b + blocks[-1].size) == block[:2]:
        blocks[-1] = blocks[-1]._replace(size=blocks[-1].size + block.size)
    elif block.size:
        blocks.append(block)


def unified_diff(old: list[str], new: list[str], old_name: str, new_name: str) -> Iterator[str]:
    """The lines of the diff, with two lines of context and no line ends."""
    for number, hunk in enumerate(_WindowedMatcher(old, new).get_grouped_opcodes(2)):
        if not number:
            yield from (f"--- {old_name}", f"+++ {new_name}")
        yield f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@"
        for change, start, stop, new_start, new_stop in hunk:
            yield from (f"{' ' if change == 'equal' else '-'}{line}" for line in old[start:stop])
            if change != "equal":
                yield from (f"+{line}" for line in new[new_start:new_stop])


def _range(start: int, stop: int) -> str:
    return str(stop) if stop - start == 1 else f"{start + (stop > start)},{stop - start}"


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
