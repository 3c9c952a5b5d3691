"""Warn about JSON values that probably differ from what their author meant."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from launchspec.base.late_text import Late, Variable
from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.base.yaml_reader import plain_scalar
from launchspec.catalog.model import Catalog
from launchspec.pipeline.resolve.layers.ambiguous_text import accepted_values, accepts_text
from launchspec.pipeline.resolve.layers.edits import Edit, Path


def nulls_without_effect(edits: Sequence[Edit]) -> Iterator[Problem]:
    """Yield a warning for each null in one key's JSON that removes nothing and is not replaced later."""
    if all(edit.op != "remove" for edit in edits):
        return
    written: set[Path] = set()
    no_effect: dict[Path, Edit] = {}
    for edit in edits:
        if edit.op != "remove":
            written.update(_paths(edit.path, edit.data))
        if edit.op in ("set", "remove") and no_effect:
            no_effect = {
                path: null for path, null in no_effect.items() if path[: len(edit.path)] != edit.path
            }
        if edit.op == "remove" and len(edit.path) > 2 and edit.path not in written:
            no_effect[edit.path] = edit
    for edit in no_effect.values():
        yield Rule.NOTHING_TO_REMOVE.problem(
            f"null removes a key, but no earlier layer sets {edit.name}, so the JSON has no such key",
            edit.at,
            hint=f"to pass a null, write {edit.path[-1]}: {{$literal: null}}; otherwise remove the key",
        )


def _paths(path: Path, data: Any) -> Iterator[Path]:
    yield path
    for key, item in data.items() if isinstance(data, dict) else ():
        yield from _paths((*path, key), item)


def expanded_as_text(edits: Sequence[Edit], catalog: Catalog | None) -> Iterator[Problem]:
    """Yield a warning for each JSON key that `$expand` makes a string, though its default is not one."""
    for edit in {edit.path: edit for edit in edits if len(edit.path) > 2}.values():
        match edit.data:
            case Late(parts=(Variable(name=name, default=str(default)),), number=False):
                values = accepted_values(catalog, edit.path)
                if not isinstance(plain_scalar(default), str) and not accepts_text(values):
                    yield Rule.UNTYPED_SWITCH.problem(
                        f'$expand gives text, so {edit.name} gets "{default}" with its quotes',
                        edit.at,
                        hint=f"for {default} without them, write "
                        f"switches: {{{name}: {{default: {default}, sets: {edit.name}}}}}",
                    )
