"""`launchspec warmup verify`: run traffic after warmup and list what still had to be compiled."""

from __future__ import annotations

import argparse
from collections import Counter

from launchspec._phrases import count
from launchspec._procedures.observing import exit_status
from launchspec._procedures.warmup.verify import verify_warmup
from launchspec.commands._flags import add_backend, add_format, add_out, add_pins
from launchspec.commands.reporting import print_json
from launchspec.commands.workload import add_workload, workload_command

SUMMARY = "run a workload after warmup and list each late compile"


def configure(parser: argparse.ArgumentParser) -> None:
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


def run(args: argparse.Namespace) -> int:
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
