"""Flags that control how preflight runs, for `preflight`, `lint` and `bundle`."""

from __future__ import annotations

import argparse

from launchspec.cli.flags import add_number, add_timeout, add_toggle
from launchspec.cli.printing.results import print_progress
from launchspec.preflight.options import PreflightOptions


def add_preflight_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--python",
        help="use the vLLM of this Python, such as a fork's (default: build an environment for the release)",
    )
    add_toggle(
        parser,
        "--trust-remote-code",
        "run a model's own code on this machine, for launches that set trust-remote-code",
    )
    add_timeout(parser, "each launch", PreflightOptions().timeout)
    add_number(parser, "--jobs", "the number of launches to test at once (default: one for each core)")
    add_toggle(parser, "--refresh", "ignore cached verdicts, and ask the model hub again")


def preflight_options(args: argparse.Namespace) -> PreflightOptions:
    return PreflightOptions(
        args.python, args.trust_remote_code, args.timeout, args.jobs, args.refresh, print_progress
    )
