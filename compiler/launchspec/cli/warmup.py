"""`launchspec warmup`: plan, run, record and verify warmup."""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter

from launchspec.base.phrases import count
from launchspec.cli.flags import add_backend, add_format, add_out, add_pins, add_specs, whole_number
from launchspec.cli.parser import Action, Actions
from launchspec.cli.printing.problems import print_json, printed_warnings
from launchspec.cli.workload_flags import add_workload, workload_command
from launchspec.record.observe import exit_status
from launchspec.record.warmup import record_warmup, verify_warmup
from launchspec.record.warmup_tables import generated_tables, no_rule_for, plan_warmup, warm_tables
from launchspec_runtime.warmup.learning import MAX_GUESSES
from launchspec_runtime.warmup.model import Model
from launchspec_runtime.warmup.policy import tables_from_environment
from launchspec_runtime.warmup.table import Group, Parameters

_PLAN_SUMMARY = "list the cases that the specs' tables warm; needs no torch"
_RUN_SUMMARY = "warm generated tables here, which fills the Triton cache"
_RECORD_SUMMARY = "run a workload and add the kernels that it launches to a table's spec"
_VERIFY_SUMMARY = "run a workload after warmup and list each late compile"


def _configure_plan(parser: argparse.ArgumentParser) -> None:
    add_format(parser)
    parser.add_argument(
        "tables",
        nargs="*",
        metavar="TABLE",
        help="default: all, or with --backend all that have backend rules",
    )
    add_backend(parser)
    add_specs(parser)


def _plan(args: argparse.Namespace) -> int:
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


def _configure_run(parser: argparse.ArgumentParser) -> None:
    add_format(parser)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help="a name or a .json path (default: LAUNCHSPEC_WARMUP)"
    )
    add_backend(parser)
    parser.add_argument(
        "--device", metavar="CLASS", help="compile for this class, such as cuda:sm90, with no GPU"
    )
    parser.add_argument(
        "--cache", metavar="DIR", help="the Triton cache (default: TRITON_CACHE_DIR, or Triton's own)"
    )
    parser.add_argument(
        "--jobs", type=whole_number(), metavar="N", help="compiling processes (default: one for each core)"
    )
    parser.add_argument(
        "--sliding-window", type=whole_number(0), metavar="N", help="the model's, for adapters"
    )
    parser.add_argument(
        "--max-num-batched-tokens", type=whole_number(), metavar="N", help="the engine's, for adapters"
    )
    add_out(parser)


def _warm(args: argparse.Namespace) -> int:
    tables = list(generated_tables(args.tables or tables_from_environment(), args.out).values())
    if note := no_rule_for(args.backends, tables):
        print(f"note: {note}", file=sys.stderr)
    model = Model(tuple(args.backends), args.max_num_batched_tokens, args.sliding_window)
    outcome = warm_tables(tables, model, device=args.device, cache=args.cache, jobs=args.jobs)
    if args.format == "json":
        print_json(outcome._asdict() | {"failures": [failure._asdict() for failure in outcome.failures]})
    else:
        print(*outcome.failures, outcome, sep="\n")
    return 1 if outcome.failures else 0


def _configure_record(parser: argparse.ArgumentParser) -> None:
    add_format(parser)
    parser.add_argument("--table", required=True, metavar="NAME", help="a new one goes to warmup/NAME.yaml")
    parser.add_argument("--replace", action="store_true", help="write the spec anew instead of adding to it")
    parser.add_argument(
        "--guesses",
        type=whole_number(0),
        default=MAX_GUESSES,
        metavar="N",
        help="the most unseen cases to add for one kernel (default: %(default)s)",
    )
    parser.add_argument(
        "--chosen-only",
        action="store_true",
        help="leave out what an autotuner only timed, for pins that are recorded in the same run",
    )
    add_specs(parser)
    add_pins(parser)
    add_workload(parser)


def _record(args: argparse.Namespace) -> int:
    with printed_warnings() as warnings:
        added = record_warmup(
            workload_command(args),
            args.specs,
            args.table,
            warnings,
            replace=args.replace,
            guesses=args.guesses,
            chosen_only=args.chosen_only,
            pins=args.pins,
        )
    if args.format == "json":
        print_json(added._asdict())
    elif added.kernels:
        cases = f"{count(added.seen, 'case')} of {count(added.kernels, 'kernel')}"
        print(f"{added.file}: added {cases}, and {added.guessed} near them")
        print("write the table with: launchspec generate")
    else:
        print(f"{added.file} already covers this workload")
    return 0


def _configure_verify(parser: argparse.ArgumentParser) -> None:
    add_format(parser)
    parser.add_argument(
        "--table",
        dest="tables",
        action="append",
        default=[],
        metavar="TABLE",
        help="a name or a .json path; may be repeated (default: the workload's own LAUNCHSPEC_WARMUP)",
    )
    add_backend(parser)
    add_out(parser)
    add_pins(parser)
    add_workload(parser)


def _verify(args: argparse.Namespace) -> int:
    verdict = verify_warmup(
        workload_command(args), args.tables, args.out, backends=args.backends, pins=args.pins
    )
    if args.format == "json":
        late = [
            entry._asdict() | {"differences": [difference._asdict() for difference in entry.differences]}
            for entry in verdict.late
        ]
        print_json(verdict._asdict() | {"late": late})
    else:
        for line, times in Counter(
            (*verdict.failures, *(f"late: {entry}" for entry in verdict.late))
        ).items():
            print(f"{line} ({times} cases)" if times > 1 else line)
        print(
            f"{count(len(verdict.late), 'late compile')}; {verdict.warmed} warmed, "
            f"{verdict.at_start} more compiled at start, {verdict.used} used by traffic"
        )
        if verdict.late:
            print("cover them by running this workload under: launchspec warmup record --table NAME")
    return exit_status(not (verdict.failures or verdict.late))


_ACTIONS = Actions(
    plan=Action(_PLAN_SUMMARY, _configure_plan, _plan),
    run=Action(_RUN_SUMMARY, _configure_run, _warm),
    record=Action(_RECORD_SUMMARY, _configure_record, _record),
    verify=Action(_VERIFY_SUMMARY, _configure_verify, _verify),
)
configure, run = _ACTIONS.configure, _ACTIONS.run
