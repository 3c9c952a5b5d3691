"""Apply the safe renames of --fix. Each is tried in memory, and kept only if it causes no new problem."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from launchspec.base.encoding import to_bytes, to_text
from launchspec.base.problems import Position, Problem
from launchspec.catalog.replacements import has_name, replacement_in
from launchspec.catalog.store import built_in
from launchspec.lint.checks import CheckedStart
from launchspec.lint.release_certainty import NAME_RULES
from launchspec.lint.start_layer import Spot


class NameFix(NamedTuple):
    """A name in a file, and its replacement."""

    at: Position
    old: str
    new: str


def find_renames(starts: Sequence[CheckedStart]) -> list[NameFix]:
    """Return the safe renames, last in the file first. Skip a name on which two starts disagree."""
    wanted: dict[Position, set[NameFix | None]] = {}
    for start in starts:
        reported = {
            spot.written.at for problem, spot in start.findings if spot and problem.rule in NAME_RULES
        }
        for spot in start.layer.spots.values():
            new = _new_name(spot, start) if (at := spot.written.at) in reported else None
            wanted.setdefault(at, set()).add(NameFix(at, spot.written.text, new) if new else None)
    agreed = (rename for renames in wanted.values() if len(renames) == 1 for rename in renames if rename)
    return sorted(agreed, key=lambda rename: (rename.at.line, rename.at.column), reverse=True)


def _new_name(spot: Spot, start: CheckedStart) -> str | None:
    """Return the text to write in place of the spot's name, or None if no rename is safe."""
    name, negated = spot.name.removeprefix("no-"), spot.name.startswith("no-")
    replacement = replacement_in(start.release.catalog, name)
    if not replacement or not replacement.safe or not (new := replacement.new):
        return None
    # If the release is unknown, the rename must be right for every built-in release.
    suits_all_releases = all(has_name(c, new) and not has_name(c, name) for c in built_in().catalogs())
    if not (start.release.is_exact or (start.release.is_stock and suits_all_releases)):
        return None
    given = [other.name for other in start.layer.spots.values()]
    if new in given or new.startswith("VLLM_") != (spot.path[0] == "env"):
        return None
    if not spot.group:
        parent, _, last = new.rpartition(".")
        return last if parent == name.rpartition(".")[0] else None
    if "." in new:
        # A dotted key replaces the flag's JSON, and needs a value.
        flag, arguments = new.partition(".")[0], start.layer.arguments
        uses = (group for group in arguments.groups if group.name.text.replace("_", "-") == flag)
        is_safe = spot.group.values and not arguments.is_incomplete and all(use.dotted_keys for use in uses)
        return new if is_safe and not negated else None
    return f"no-{new}" if negated != replacement.opposite else new


def apply_renames(
    content: bytes, renames: Sequence[NameFix], problems_in: Callable[[bytes], Sequence[Problem]]
) -> Iterator[tuple[NameFix, bytes]]:
    """Yield each rename that causes no new problem, with the file's bytes after all renames so far."""
    before = _rules_and_lines(problems_in(content))
    for rename in renames:
        text = to_text(content)
        lines = re.split(r"(?<=\n)" if "\n" in text else r"(?<=\r)", text)
        offset = sum(map(len, lines[: rename.at.line - 1])) + rename.at.column - 1
        if not text.startswith(rename.old, offset):
            continue
        changed = to_bytes(text[:offset] + rename.new + text[offset + len(rename.old) :], like=content)
        after = _rules_and_lines(problems_in(changed))
        if after <= before:
            content, before = changed, after
            yield rename, content


def _rules_and_lines(problems: Sequence[Problem]) -> set[tuple[str, int]]:
    return {(problem.rule, problem.positions[0].line) for problem in problems}
