"""Start a launch on this machine's GPU, send it traffic, and save its kernel choices and warmup table.

It checks the recording in further starts, then writes it into the specs. Exits 1 if the last check still
timed or compiled a kernel late, and 2, with the specs unchanged, if vLLM fails.
"""

from __future__ import annotations

import argparse
import contextlib
import shlex
import signal
import time

from launchspec.base.phrases import count
from launchspec.cli.flags import add_number, add_set, add_shared, add_timeout, add_toggle, values_to_set
from launchspec.cli.printing.problems import printed_warnings
from launchspec.cli.printing.results import print_json, print_progress
from launchspec.record.launch import RecordOptions, record_launch


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("launch", metavar="LAUNCH", help="the launch to start and record")
    add_set(parser)
    add_toggle(
        parser,
        "--start-cache",
        "also save what was compiled as cache/LAUNCH.zip in the output folder, for `bundle` to ship",
    )
    parser.add_argument(
        "--command",
        type=shlex.split,
        default=RecordOptions().command,
        metavar="WORDS",
        help="the command that takes the launch's arguments (default: vllm serve)",
    )
    meaning = "the most starts to check the recording with; each adds what it finds missing"
    add_number(parser, "--checks", meaning, most=10, default=RecordOptions().checks)
    add_timeout(parser, "each start and each request", RecordOptions().timeout)
    add_shared(parser, "--specs", "--allow-commands", "--out", "--format")


def run(args: argparse.Namespace) -> int:
    began = time.monotonic()

    def progress(text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - began), 60)
        print_progress(f"[{minutes}:{seconds:02}] {text}")

    overrides, command = values_to_set(args), args.command or RecordOptions().command
    options = RecordOptions(
        overrides, command, args.start_cache, args.checks, args.timeout, args.allow_commands
    )
    with contextlib.ExitStack() as restore, printed_warnings() as warnings:
        # Treat these as Ctrl-C: the server runs in its own session, so it would survive and keep the GPU.
        for number in signal.SIGTERM, signal.SIGHUP:
            restore.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        result = record_launch(args.launch, args.specs, args.out, options, warnings, progress)
    if args.format == "json":
        print_json({"ok": result.passed, **result._asdict()})
        return int(not result.passed)

    for line in *(f"wrote {file}" for file in result.files), *result.failures:
        print(line)
    print(f"{count(result.pinned, 'kernel')} pinned, and {count(result.cases, 'case')} to warm")
    outputs = "equal" if result.outputs_equal else "different"
    found = f"{count(result.timings, 'timing')}, {count(len(result.late), 'late compile')}"
    print(f"under other traffic: {found}, and {outputs} greedy outputs")
    if result.timings or result.late:
        print("these were added to the recording, but no start has checked them; raise --checks")
    print("write the launch files with: launchspec generate")
    return int(not result.passed)
