"""Flags that choose the workload of a `record` or `verify` action: the built-in one, or any command."""

from __future__ import annotations

import argparse
from pathlib import Path

from launchspec.base.extras import require_extra
from launchspec.base.rules import Rule
from launchspec.cli.flags import add_number
from launchspec_runtime.workloads import gated_delta


def add_workload(parser: argparse.ArgumentParser) -> None:
    """Add the workload's options. Call it after the parser's other positional arguments."""
    group = parser.add_argument_group(
        "workload", "Give either --config, for the built-in workload, or a command after --."
    )
    group.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="run FLA's gated delta rule with the head shapes of this model's config.json, or its folder",
    )
    lengths = " ".join(map(str, gated_delta.LENGTHS))
    meaning = f"the sequence lengths to run with --config, in tokens (default: {lengths})"
    add_number(group, "--lengths", meaning, nargs="+")
    add_number(group, "--batches", "the batch sizes to run with --config (default: 1)", nargs="+")
    forms = "; ".join(f"{name}: {meaning}" for name, meaning in gated_delta.FORMS.items())
    group.add_argument(
        "--forms",
        choices=gated_delta.FORMS,
        nargs="+",
        metavar="FORM",
        help=f"the kinds of call to run with --config. {forms} (default: prefill)",
    )
    # PARSER takes every remaining word as it is, even a second "--".
    command = group.add_argument(
        "command",
        nargs=argparse.PARSER,
        metavar="-- COMMAND",
        help="run this command, and observe every Python process that it starts; Ctrl-C ends a server",
    )
    command.required = False


def workload_command(args: argparse.Namespace) -> list[str]:
    """Return the command line of the workload that the flags choose."""
    command = list(args.command or ())
    if command[:1] == ["--"]:
        del command[0]
    shapes = {name: getattr(args, name) for name in ("lengths", "batches", "forms") if getattr(args, name)}
    if bool(command) == bool(args.config):
        raise Rule.USAGE.error("give one workload", hint="either --config CONFIG.json, or a command after --")
    if command:
        if shapes:
            raise Rule.USAGE.error(f"--{next(iter(shapes))} goes with --config, not with a command")
        return command
    try:
        gated_delta.read_shapes(args.config)
    except gated_delta.WorkloadError as error:
        raise Rule.USAGE.error(str(error)) from None
    require_extra("fla", "torch", "triton", "fla")
    return gated_delta.command(args.config, **shapes)
