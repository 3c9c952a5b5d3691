"""launchspec kernels"""

from __future__ import annotations

import argparse

from launchspec.commands._kernels import export as kernels_export
from launchspec.commands._kernels import record as kernels_record
from launchspec.commands._kernels import verify as kernels_verify

_ACTIONS = {"export": kernels_export, "record": kernels_record, "verify": kernels_verify}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    for name, module in _ACTIONS.items():
        subparser = actions.add_parser(name, help=module.SUMMARY, description=module.SUMMARY)
        module.configure(subparser)
        subparser.set_defaults(run_action=module.run)


def run(args: argparse.Namespace) -> int:
    status: int = args.run_action(args)
    return status
