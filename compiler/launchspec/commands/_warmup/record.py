"""`launchspec warmup record`: a workload's Triton specializations, written as a spec."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from launchspec._phrases import count
from launchspec._rules import Rule
from launchspec.commands._warmup.inputs import observe_workload, specified_tables
from launchspec.commands.reporting import print_json
from launchspec.diagnostics import Position, SourceFile
from launchspec.editing.warmup import SpecFile
from launchspec.load.source import Folder
from launchspec.validate.names import check_name
from launchspec_runtime.warmup.learning import Learned, identity, learn, widened
from launchspec_runtime.warmup.table import Table


def run(args: argparse.Namespace) -> int:
    # Before the workload too, so that a spec which cannot be written does not waste it.
    _open_spec(args)
    events = [event for event in observe_workload(args, {}) if not (args.chosen_only and event.get("timed"))]
    launches = [event for event in events if event["type"] == "launch" and event["phase"] != "replay"]
    skipped = {event["kernel"]: event["why"] for event in launches if "why" in event}
    for kernel, why in skipped.items():
        print(f"warning: {kernel} is not recorded: {why}", file=sys.stderr)
    learned = learn(events, args.guesses)
    if not learned:
        raise Rule.WORKLOAD_FAILED.error(
            "the workload launched no Triton kernel that can be recorded",
            hint="it must run on a GPU, outside Triton's interpreter; torch.compile keeps its own kernels",
        )

    spec, table = _open_spec(args)
    new = _not_in(None if args.replace else table, learned)
    if new:
        spec.add([(part.kernel, part.cases, part.also) for part in new])
    seen = sum(len(part.cases) for part in new)
    guessed = sum(len({identity(case) for case in widened(part.cases, part.also)}) for part in new) - seen
    kernels = len({part.kernel for part in new})
    if args.format == "json":
        print_json(
            {"file": str(spec.path), "kernels": kernels, "seen": seen, "guessed": guessed, "skipped": skipped}
        )
    elif new:
        print(
            f"{spec.path}: added {count(seen, 'case')} of {count(kernels, 'kernel')}, and {guessed} near them"
        )
        print("write the table with: launchspec generate")
    else:
        print(f"{spec.path} already covers this workload")
    return 0


def _open_spec(args: argparse.Namespace) -> tuple[SpecFile, Table | None]:
    name = args.table
    check_name("warmup", name, Position(SourceFile("--table", name), length=len(name)))
    has_specs = any(path.lower().endswith((".yaml", ".yml")) for path in Folder(args.specs).files())
    for other, (document, table) in (specified_tables(args.specs) if has_specs else {}).items():
        if other == name:
            return SpecFile(Path(args.specs, document.path), name, document, args.replace), table
        if other.lower() == name.lower():
            raise Rule.DUPLICATE_NAME.error(
                f'"{name}" differs from a table only in case', document.at, hint=f"use {other}"
            )
    return SpecFile(Path(args.specs, "warmup", f"{name}.yaml"), name, None, args.replace), None


def _not_in(table: Table | None, learned: list[Learned]) -> list[Learned]:
    groups = table.unconditional() if table else []
    held = {(group.kernel, identity(case.parameters)) for group in groups for case in group.cases}
    parts = (
        part._replace(cases=[case for case in part.cases if (part.kernel, identity(case)) not in held])
        for part in learned
    )
    return [part for part in parts if part.cases]
