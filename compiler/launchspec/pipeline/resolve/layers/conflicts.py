"""Find conflicts: keys on which two layers of equal rank disagree, so that only their order would decide."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.base.value_text import split_parts, to_json, to_parts
from launchspec.pipeline.resolve.dollar_template.evaluator import Template
from launchspec.pipeline.resolve.layers.edits import Edit, Layer, Path

_PLURALS = {"overlay": "overlays", "option": "matrix options", "switch": "switches"}
_FIXES = {
    "overlay": "set the key in the launch to settle it",
    "option": "give the key to one axis only, or exclude the combination",
    "switch": "let only one of them set it, or make them choices of one switch",
}


class Conflict(NamedTuple):
    path: Path
    problem: Problem


def find_conflicts(peers: Sequence[Layer]) -> Iterator[Conflict]:
    for first, second in combinations(peers, 2):
        for path, edits in first.by_path.items():
            others = second.by_path.get(path, ())
            pair = next((pair for pair in product(edits, others) if _disagree(*pair)), None)
            if pair:
                message = (
                    f'{_PLURALS[first.kind]} "{first.name}" and "{second.name}" disagree on {pair[0].name}'
                )
                problem = Rule.LAYER_CONFLICT.problem(
                    message, pair[0].at, pair[1].at, hint=_FIXES[first.kind]
                )
                yield Conflict(path, problem)


def may_conflict(groups: Sequence[Sequence[Layer]]) -> bool:
    """Check quickly whether layers of two different groups edit the same key."""
    owners: dict[Path, tuple[int, bool]] = {}
    for number, layers in enumerate(groups):
        for edit in (edit for layer in layers for edit in layer.edits):
            opens = edit.op == "open"
            owner, only_opened = owners.get(edit.path, (number, True))
            if owner != number and not (opens and only_opened):
                return True
            owners[edit.path] = owner, opens and only_opened
    return False


def _disagree(first: Edit, second: Edit) -> bool:
    if {first.op, second.op} == {"append", "drop"}:
        return not set(split_parts(to_parts(first.data))).isdisjoint(split_parts(to_parts(second.data)))
    if first.op != second.op:
        return True
    return first.op == "set" and _comparable_value(first) != _comparable_value(second)


def _comparable_value(edit: Edit) -> object:
    """Return what an edit sets, for comparison. 1 equals "1" in a variable or flag, but not in JSON."""
    if isinstance(edit.data, Template):
        return repr(edit.data)
    if len(edit.path) == 2 and not (edit.path[0] == "serve" and isinstance(edit.data, bool | list)):
        return to_parts(edit.data)
    return to_json(edit.data)
