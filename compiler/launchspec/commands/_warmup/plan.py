"""`launchspec warmup plan`: the cases that would be warmed."""

from __future__ import annotations

import argparse
import json
import sys

from launchspec._phrases import count
from launchspec._procedures.warmup.tables import plan_warmup
from launchspec.commands._flags import add_backend, add_format, add_specs
from launchspec.commands.reporting import print_json
from launchspec_runtime.warmup.table import Group, Parameters

SUMMARY = "list the cases that the specs' tables warm; needs no torch"


def configure(parser: argparse.ArgumentParser) -> None:
    add_format(parser)
    parser.add_argument(
        "tables",
        nargs="*",
        metavar="TABLE",
        help="default: all, or with --backend all that have backend rules",
    )
    add_backend(parser)
    add_specs(parser)


def run(args: argparse.Namespace) -> int:
    groups, note = plan_warmup(args.specs, args.tables, args.backends)
    if args.format == "json":
        print_json([entry for name, group in groups for entry in _entries(name, group)])
        return 0
    for name, group in groups:
        print(f"{name}: {group.name} ({group.kernel or group.adapter}), {count(len(group.cases), 'case')}")
        _print_cases(group)
    print(count(sum(len(group.cases) for _, group in groups), "case"))
    if note:
        print(f"note: {note}", file=sys.stderr)
    return 0


def _entries(table: str, group: Group) -> list[Parameters]:
    target = {"kernel": group.kernel} if group.kernel else {"adapter": group.adapter}
    return [
        {
            "table": table,
            "group": group.name,
            **target,
            "parameters": case.parameters,
            "guessed": case.guessed,
        }
        for case in group.cases
    ]


def _print_cases(group: Group) -> None:
    rows = [[f"{key}={_spell(value)}" for key, value in case.parameters.items()] for case in group.cases]
    shared = set(rows[0]).intersection(*rows) if len(rows) > 1 else set()
    if shared:
        print("  all:", *(word for word in rows[0] if word in shared))
    for row, case in zip(rows, group.cases, strict=True):
        print(" ", *(word for word in row if word not in shared), *["(guessed)"] * case.guessed)


def _spell(value: object) -> str:
    plain = isinstance(value, str) and value.isprintable() and " " not in value
    return str(value) if plain else json.dumps(value, separators=(",", ":"))
