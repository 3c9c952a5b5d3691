"""The safe renames, made in place. Each is tried in memory, and kept only if it brings no new problem."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from launchspec.base.encoding import to_bytes, to_text
from launchspec.base.problems import Position, Problem
from launchspec.catalog.replacements import has_name, replacement_in
from launchspec.catalog.store import built_in
from launchspec.lint.checks import Checked
from launchspec.lint.release_certainty import NAME_RULES
from launchspec.lint.start_layer import Spot


class Rename(NamedTuple):
    """One name in a file, and what takes its place."""

    at: Position
    old: str
    new: str


def renames_of(checked: Sequence[Checked]) -> list[Rename]:
    """The renames that the starts call for, from the file's end back. None where two starts differ on one."""
    wanted: dict[Position, set[Rename | None]] = {}
    for one in checked:
        faulted = {spot.written.at for problem, spot in one.findings if spot and problem.rule in NAME_RULES}
        for spot in one.layer.spots.values():
            new = _new_name(spot, one) if (at := spot.written.at) in faulted else None
            wanted.setdefault(at, set()).add(Rename(at, spot.written.text, new) if new else None)
    agreed = (rename for renames in wanted.values() if len(renames) == 1 for rename in renames if rename)
    return sorted(agreed, key=lambda rename: (rename.at.line, rename.at.column), reverse=True)


def _new_name(spot: Spot, one: Checked) -> str | None:
    name, negated = spot.name.removeprefix("no-"), spot.name.startswith("no-")
    replacement = replacement_in(one.release.catalog, name)
    if not replacement or not replacement.safe or not (new := replacement.new):
        return None
    # Where the release is not known, the new name must be right for each.
    holds_everywhere = all(has_name(c, new) and not has_name(c, name) for c in built_in().catalogs())
    if not (one.release.is_exact or (one.release.is_stock and holds_everywhere)):
        return None
    given = [other.name for other in one.layer.spots.values()]
    if new in given or new.startswith("VLLM_") != (spot.path[0] == "env"):
        return None
    if not spot.group:
        parent, _, last = new.rpartition(".")
        return last if parent == name.rpartition(".")[0] else None
    if "." in new:
        # A dotted key replaces the flag's JSON, and needs a value.
        whole = (
            g for g in one.layer.arguments.groups if g.name.text.replace("_", "-") == new.partition(".")[0]
        )
        is_safe = spot.group.values and not one.layer.arguments.is_open and all(g.inside for g in whole)
        return new if is_safe and not negated else None
    return f"no-{new}" if negated != replacement.opposite else new


def apply_renames(
    content: bytes, renames: Sequence[Rename], problems_in: Callable[[bytes], Sequence[Problem]]
) -> Iterator[tuple[Rename, bytes]]:
    """Each rename that holds, with the file's bytes after it and those before."""
    before = _kinds(problems_in(content))
    for rename in renames:
        text = to_text(content)
        lines = re.split(r"(?<=\n)" if "\n" in text else r"(?<=\r)", text)
        offset = sum(map(len, lines[: rename.at.line - 1])) + rename.at.column - 1
        if not text.startswith(rename.old, offset):
            continue
        changed = to_bytes(text[:offset] + rename.new + text[offset + len(rename.old) :], like=content)
        after = _kinds(problems_in(changed))
        if set(after) <= set(before):
            content, before = changed, after
            yield rename, content


def _kinds(problems: Sequence[Problem]) -> list[tuple[str, int]]:
    return [(problem.rule, problem.positions[0].line) for problem in problems]
