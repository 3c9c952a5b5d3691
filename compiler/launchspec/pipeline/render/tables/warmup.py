"""Render warmup tables as JSON, with one case per line."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from launchspec.pipeline.render.output import Output
from launchspec.pipeline.render.tables.json_layout import json_block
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
        *([f'"recorded": {json_block("{}", facts, 1)}'] if table.recorded else []),
        f'"backends": {json_block("[]", rules, 1)}',
        f'"groups": {json_block("[]", map(_group, table.groups), 1)}',
    ]
    return f"{json_block('{}', members, 0)}\n".encode()


def _group(group: CaseGroup) -> str:
    # Keys are never sorted: Triton tells a kernel's options apart by their order.
    members = [
        f'"name": {json.dumps(group.name)}',
        f'"{"kernel" if group.kernel else "adapter"}": {json.dumps(group.kernel or group.adapter)}',
        *([f'"seconds": {group.seconds}'] if group.seconds else []),
        f'"shared": {json.dumps(group.shared)}',
        f'"cases": {json_block("[]", map(json.dumps, group.cases), 3)}',
        f'"guesses": {json_block("[]", map(json.dumps, group.guesses), 3)}',
    ]
    return json_block("{}", members, 2)
