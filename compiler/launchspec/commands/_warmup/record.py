"""`launchspec warmup record`: a workload's Triton specializations, written as a spec."""

from __future__ import annotations

import argparse

from launchspec._phrases import count
from launchspec._procedures.warmup.record import record_warmup
from launchspec.commands._flags import add_format, add_pins, add_specs, whole_number
from launchspec.commands._warnings import printed_warnings
from launchspec.commands.reporting import print_json
from launchspec.commands.workload import add_workload, workload_command
from launchspec_runtime.warmup.learning import MAX_GUESSES

SUMMARY = "run a workload and add the kernels that it launches to a table's spec"


def configure(parser: argparse.ArgumentParser) -> None:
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


def run(args: argparse.Namespace) -> int:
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
