"""`launchspec record`: a launch's pins, warmup table and start cache, from one command."""

from __future__ import annotations

import argparse
import shlex
import signal
import sys
import time

from launchspec.base.phrases import count
from launchspec.cli.flags import add_format, add_out, add_specs, switch_setting, whole_number
from launchspec.cli.printing.problems import print_json, printed_warnings
from launchspec.record.launch import Options, Outcome, record_launch


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("launch", metavar="LAUNCH", help="the launch to start on this machine's GPU")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a switch or a start-time variable; empty is off",
    )
    parser.add_argument(
        "--start-cache", action="store_true", help="also leave what was compiled, for `bundle` to ship"
    )
    parser.add_argument(
        "--command",
        type=shlex.split,
        default=Options().command,
        metavar="WORDS",
        help="what takes the launch's arguments (default: vllm serve)",
    )
    parser.add_argument(
        "--checks",
        type=whole_number(most=10),
        default=Options().checks,
        metavar="N",
        help="the most starts to check with; each adds what it finds missing (default: %(default)s)",
    )
    parser.add_argument(
        "--timeout",
        type=whole_number(most=86400),
        default=Options().timeout,
        metavar="SECONDS",
        help="for one start, and for one request (default: %(default)s)",
    )
    add_specs(parser)
    add_out(parser)
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    began = time.monotonic()

    def progress(text: str) -> None:
        print(
            "[{}:{:02}]".format(*divmod(int(time.monotonic() - began), 60)), text, file=sys.stderr, flush=True
        )

    given, command = dict(map(switch_setting, args.set)), args.command or Options().command
    options = Options(given, command, args.start_cache, args.checks, args.timeout, args.allow_commands)
    # The server is in a session of its own, and would otherwise keep the GPU.
    before = {one: signal.signal(one, signal.default_int_handler) for one in (signal.SIGTERM, signal.SIGHUP)}
    try:
        with printed_warnings() as warnings:
            outcome = record_launch(args.launch, args.specs, args.out, options, warnings, progress)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if args.format == "json":
        print_json({"ok": outcome.passed, **outcome._asdict()})
    else:
        _print(outcome)
    return int(not outcome.passed)


def _print(outcome: Outcome) -> None:
    for line in *(f"wrote {file}" for file in outcome.files), *outcome.failures:
        print(line)
    print(f"{count(outcome.pinned, 'kernel')} pinned, and {count(outcome.cases, 'case')} to warm")
    outputs = "equal" if outcome.outputs_equal else "different"
    found = f"{count(outcome.timings, 'timing')}, {count(len(outcome.late), 'late compile')}"
    print(f"under other traffic: {found}, and {outputs} greedy outputs")
    if outcome.timings or outcome.late:
        print("the recording has these now, but no start has checked that; --checks allows more")
    print("write the launch files with: launchspec generate")
