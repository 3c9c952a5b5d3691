"""Render warmup tables as JSON with one case per line, so that a change reads well in a diff."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping

from launchspec.pipeline.render.output import Output
from launchspec.pipeline.resolve.kinds.warmup import CaseGroup, Table

FORMAT = 1


def render_all(tables: Mapping[str, Table]) -> Iterator[Output]:
    for name, table in tables.items():
        yield Output(f"warmup/{name}.json", render_table(table), table.at)


def render_table(table: Table) -> bytes:
    rules = (json.dumps({"match": rule.backends, "run": rule.groups}) for rule in table.rules)
    facts = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.recorded.items())
    members = [
        f'"format": {FORMAT}',
        f'"name": {json.dumps(table.name)}',
        *([f'"recorded": {_block("{}", facts, 1)}'] if table.recorded else []),
        f'"backends": {_block("[]", rules, 1)}',
        f'"groups": {_block("[]", map(_group, table.groups), 1)}',
    ]
    return f"{_block('{}', members, 0)}\n".encode()


def _group(group: CaseGroup) -> str:
    # Keys are never sorted: Triton tells a kernel's options apart by their order.
    members = [
        f'"name": {json.dumps(group.name)}',
        f'"kernel": {json.dumps(group.kernel)}'
        if group.kernel
        else f'"adapter": {json.dumps(group.adapter)}',
        *([f'"seconds": {group.seconds}'] if group.seconds else []),
        f'"shared": {json.dumps(group.shared)}',
        f'"cases": {_block("[]", map(json.dumps, group.cases), 3)}',
        f'"guesses": {_block("[]", map(json.dumps, group.guesses), 3)}',
    ]
    return _block("{}", members, 2)


def _block(brackets: str, items: Iterable[str], depth: int) -> str:
    indent = "  " * depth
    lines = ",\n".join(f"{indent}  {item}" for item in items)
    return f"{brackets[0]}\n{lines}\n{indent}{brackets[1]}" if lines else brackets
