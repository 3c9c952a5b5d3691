"""Flags that control how preflight runs, for `preflight`, `lint` and `bundle`."""

from __future__ import annotations

import argparse

from launchspec.cli.flags import whole_number
from launchspec.preflight.dry_runner import PreflightOptions


def add_preflight_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--python",
        help="use the vLLM of this Python, such as a fork's (default: build an environment for the release)",
    )
    parser.add_argument(
        "--trust-remote-code",
        action="store_true",
        help="run a model's own code on this machine, for launches that set trust-remote-code",
    )
    parser.add_argument(
        "--timeout",
        type=whole_number(most=86400),
        default=PreflightOptions().timeout,
        metavar="SECONDS",
        help="the time limit for each launch (default: %(default)s)",
    )
    parser.add_argument(
        "--jobs",
        type=whole_number(),
        metavar="N",
        help="the number of launches to test at once (default: one for each core)",
    )
    parser.add_argument(
        "--refresh", action="store_true", help="ignore cached verdicts, and ask the model hub again"
    )


def preflight_options(args: argparse.Namespace) -> PreflightOptions:
    return PreflightOptions(args.python, args.trust_remote_code, args.timeout, args.jobs, args.refresh)
