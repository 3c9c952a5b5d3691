"""Work with warmup tables, which list the Triton kernels to compile before traffic arrives."""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter

from launchspec.base.phrases import count
from launchspec.cli.flags import add_number, add_repeatable, add_shared, add_toggle, keywords
from launchspec.cli.parser import add_actions
from launchspec.cli.printing.problems import printed_warnings
from launchspec.cli.printing.results import print_json
from launchspec.cli.workload_flags import add_workload, workload_command
from launchspec.record.observe import exit_status
from launchspec.record.warmup import record_warmup, verify_warmup
from launchspec.record.warmup_tables import generated_tables, tables_to_plan, unmatched_note, warm_tables
from launchspec_runtime.warmup.learning import MAX_GUESSES
from launchspec_runtime.warmup.model import Model
from launchspec_runtime.warmup.table import Parameters, WarmupGroup, tables_from_environment


def configure(parser: argparse.ArgumentParser) -> None:
    add = add_actions(parser)
    _configure_plan(add("plan", _plan, "list the cases that the warmup specs compile"))
    _configure_run(add("run", _run, "compile warmup tables into a Triton cache"))
    _configure_record(add("record", _record, "run a workload, and add its kernels to a warmup spec"))
    _configure_verify(add("verify", _verify, "run a workload after warmup, and list each late compile"))


def _add_backend(parser: argparse.ArgumentParser) -> None:
    add_repeatable(parser, "--backend", "NAME", "select the groups for this attention backend", "every group")


def _add_pins(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pins", metavar="DIR", help="run the workload with this folder of kernel choices")


def _configure_plan(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tables",
        nargs="*",
        metavar="TABLE",
        help="the tables to list, by name (default: all; with --backend, all that have backend rules)",
    )
    _add_backend(parser)
    add_shared(parser, "--specs", "--allow-commands")


def _plan(args: argparse.Namespace) -> int:
    """List the kernel cases that the `kind: warmup` specs compile. It needs no torch and no GPU."""
    tables = tables_to_plan(args.specs, args.tables, args.backend)
    groups = [(table.name, group) for table in tables for group in table.select_or_all(args.backend)]
    if args.format == "json":
        print_json([entry for name, group in groups for entry in _entries(name, group)])
        return 0
    for name, group in groups:
        print(f"{name}: {group.name} ({group.kernel or group.adapter}), {count(len(group.cases), 'case')}")
        _print_cases(group)
    print(count(sum(len(group.cases) for _, group in groups), "case"))
    if note := unmatched_note(args.backend, tables):
        print(f"note: {note}", file=sys.stderr)
    return 0


def _entries(table: str, group: WarmupGroup) -> list[Parameters]:
    target = {"kernel": group.kernel} if group.kernel else {"adapter": group.adapter}
    common = {"table": table, "group": group.name, **target}
    return [{**common, "parameters": case.parameters, "guessed": case.guessed} for case in group.cases]


def _print_cases(group: WarmupGroup) -> None:
    rows = [
        [f"{key}={_format_value(value)}" for key, value in case.parameters.items()] for case in group.cases
    ]
    shared = set(rows[0]).intersection(*rows) if len(rows) > 1 else set()
    if shared:
        print("  all:", *(word for word in rows[0] if word in shared))
    for row, case in zip(rows, group.cases, strict=True):
        print(" ", *(word for word in row if word not in shared), *["(guessed)"] * case.guessed)


def _format_value(value: object) -> str:
    plain = isinstance(value, str) and value.isprintable() and " " not in value
    return str(value) if plain else json.dumps(value, separators=(",", ":"))


def _configure_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tables",
        nargs="*",
        metavar="TABLE",
        help="a generated table, by name or .json path (default: the tables in LAUNCHSPEC_WARMUP)",
    )
    _add_backend(parser)
    parser.add_argument(
        "--device",
        metavar="CLASS",
        help="compile with no GPU for this device class, such as cuda:sm90 (default: this machine's GPU)",
    )
    parser.add_argument(
        "--cache",
        metavar="DIR",
        help="the Triton cache to fill (default: TRITON_CACHE_DIR, else Triton's own)",
    )
    add_number(parser, "--jobs", "the number of compiling processes (default: one for each core)")
    meaning = "the model's sliding window, for adapter groups (default: each case's default_window)"
    add_number(parser, "--sliding-window", meaning, least=0)
    meaning = "the engine's limit on tokens per step, for adapter groups (default: no limit)"
    add_number(parser, "--max-num-batched-tokens", meaning)
    add_shared(parser, "--out")


def _run(args: argparse.Namespace) -> int:
    """Compile the cases of generated warmup tables in this process, which fills a Triton cache.

    With --device it needs no GPU, so it can run in an image build. Exits 1 if a case fails.
    """
    tables = list(generated_tables(args.tables or tables_from_environment(), args.out).values())
    if note := unmatched_note(args.backend, tables):
        print(f"note: {note}", file=sys.stderr)
    model = Model(tuple(args.backend), args.max_num_batched_tokens, args.sliding_window)
    outcome = warm_tables(tables, model, device=args.device, cache=args.cache, jobs=args.jobs)
    if args.format == "json":
        print_json(outcome._asdict() | {"failures": [failure._asdict() for failure in outcome.failures]})
    else:
        print(*outcome.failures, outcome, sep="\n")
    return 1 if outcome.failures else 0


def _configure_record(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--table", required=True, metavar="NAME", help="the name of the warmup table to write or add to"
    )
    add_toggle(parser, "--replace", "replace the table instead of adding to it")
    meaning = "the most cases to add per kernel beyond those that the workload ran"
    add_number(parser, "--guesses", meaning, least=0, default=MAX_GUESSES)
    add_toggle(
        parser,
        "--chosen-only",
        "skip configs that the autotuner only timed; use it when the same run records kernel choices",
    )
    add_shared(parser, "--specs", "--allow-commands")
    _add_pins(parser)
    add_workload(parser)


def _record(args: argparse.Namespace) -> int:
    """Run a workload, and add the Triton kernels that it launches to a `kind: warmup` spec.

    A new table is written to warmup/NAME.yaml in the specs folder.
    """
    options = keywords(args, "replace", "guesses", "chosen_only", "pins")
    with printed_warnings() as warnings:
        added = record_warmup(workload_command(args), args.specs, args.table, warnings, **options)
    if args.format == "json":
        print_json(added._asdict())
    elif added.kernels:
        cases = f"{count(added.seen, 'case')} of {count(added.kernels, 'kernel')}"
        print(f"{added.file}: added {cases}, and guessed {added.guessed} more")
        print("write the table with: launchspec generate")
    else:
        print(f"{added.file} already covers this workload")
    return 0


def _configure_verify(parser: argparse.ArgumentParser) -> None:
    meaning = "a generated table, by name or .json path"
    add_repeatable(parser, "--table", "TABLE", meaning, "the tables in the workload's LAUNCHSPEC_WARMUP")
    _add_backend(parser)
    add_shared(parser, "--out")
    _add_pins(parser)
    add_workload(parser)


def _verify(args: argparse.Namespace) -> int:
    """Run a workload after warmup, and list each kernel that still had to be compiled.

    Exits 1 on such a late compile, on a case that fails, or if the workload launches no kernel.
    """
    summary = verify_warmup(
        workload_command(args), args.table, args.out, backends=args.backend, pins=args.pins
    )
    if args.format == "json":
        late = [
            entry._asdict() | {"differences": [difference._asdict() for difference in entry.differences]}
            for entry in summary.late
        ]
        print_json(summary._asdict() | {"late": late})
    else:
        lines = [*summary.failures, *(f"late: {entry}" for entry in summary.late)]
        for line, times in Counter(lines).items():
            print(f"{line} ({times} cases)" if times > 1 else line)
        print(
            f"{count(len(summary.late), 'late compile')}; {summary.warmed} warmed, "
            f"{summary.at_start} more compiled at start, {summary.used} used by traffic"
        )
        if summary.late:
            print("cover them by running this workload under: launchspec warmup record --table NAME")
    return exit_status(not (summary.failures or summary.late))
