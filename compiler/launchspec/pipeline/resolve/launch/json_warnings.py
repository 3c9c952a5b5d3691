"""Warnings about JSON that holds something else than its author may think."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from launchspec.base.late_text import Late, Variable
from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.base.yaml_reader import plain_scalar
from launchspec.catalog.model import Catalog
from launchspec.pipeline.resolve.layers.ambiguous_text import takes, takes_text
from launchspec.pipeline.resolve.layers.edits import Edit, Path


def idle_nulls(edits: Sequence[Edit]) -> Iterator[Problem]:
    """A warning for each null inside one key's JSON that removes nothing, and that no later edit replaces."""
    if all(edit.op != "remove" for edit in edits):
        return
    written: set[Path] = set()
    idle: dict[Path, Edit] = {}
    for edit in edits:
        if edit.op != "remove":
            written.update(_paths(edit.path, edit.data))
        if edit.op in ("set", "remove") and idle:
            idle = {path: null for path, null in idle.items() if path[: len(edit.path)] != edit.path}
        if edit.op == "remove" and len(edit.path) > 2 and edit.path not in written:
            idle[edit.path] = edit
    for edit in idle.values():
        yield Rule.NOTHING_TO_REMOVE.problem(
            f"null removes a key, but no earlier layer sets {edit.name}, so the JSON has no such key",
            edit.at,
            hint=f"to pass a null, write {edit.path[-1]}: {{$literal: null}}; otherwise remove the key",
        )


def _paths(path: Path, data: Any) -> Iterator[Path]:
    yield path
    for key, item in data.items() if isinstance(data, dict) else ():
        yield from _paths((*path, key), item)


def expanded_as_text(edits: Sequence[Edit], catalog: Catalog) -> Iterator[Problem]:
    """A warning for each JSON key that is one `$expand` variable, whose default looks like no text."""
    for edit in {edit.path: edit for edit in edits if len(edit.path) > 2}.values():
        match edit.data:
            case Late(parts=(Variable(name=name, default=str(default)),), number=False):
                values = takes(catalog, edit.path[1:]) if edit.path[0] == "serve" else None
                if not isinstance(plain_scalar(default), str) and not takes_text(values):
                    yield Rule.UNTYPED_SWITCH.problem(
                        f'$expand gives text, so {edit.name} gets "{default}" with its quotes',
                        edit.at,
                        hint=f"for {default} without them, write "
                        f"switches: {{{name}: {{default: {default}, sets: {edit.name}}}}}",
                    )
