"""`launchspec warmup record`: a workload's Triton specializations, written as a spec."""

from __future__ import annotations

import argparse

from launchspec._phrases import count
from launchspec._warming.record import record_warmup
from launchspec.commands._warnings import printed_warnings
from launchspec.commands.reporting import print_json
from launchspec.commands.workload import workload_command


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
