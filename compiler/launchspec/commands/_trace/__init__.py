"""`launchspec trace`: capture, report and size."""

from __future__ import annotations

import argparse

from launchspec.commands._trace import analyse as trace_analyse
from launchspec.commands._trace import capture as trace_capture

_VERBS = (
    (
        "capture",
        "run a trace's prompts and record the experts used",
        trace_capture.configure,
        trace_capture.run,
    ),
    (
        "report",
        "a trace's statistics, and an HTML page",
        trace_analyse.configure_report,
        trace_analyse.report,
    ),
    (
        "size",
        "hit rate against the size of an expert cache",
        trace_analyse.configure_size,
        trace_analyse.size,
    ),
)


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    for name, summary, configure_verb, run_verb in _VERBS:
        verb = verbs.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        configure_verb(verb)
        verb.set_defaults(run_verb=run_verb)


def run(args: argparse.Namespace) -> int:
    return int(args.run_verb(args))
