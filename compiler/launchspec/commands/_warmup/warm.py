"""`launchspec warmup run`: warm tables in this process, to fill a Triton cache."""

from __future__ import annotations

import argparse
import sys

from launchspec._warming.tables import generated_tables, no_rule_for
from launchspec._warming.warm import warm_tables
from launchspec.commands.reporting import print_json
from launchspec_runtime.warmup.model import Model
from launchspec_runtime.warmup.policy import tables_from_environment


def run(args: argparse.Namespace) -> int:
    tables = list(generated_tables(args.tables or tables_from_environment(), args.out).values())
    if note := no_rule_for(args.backends, tables):
        print(f"note: {note}", file=sys.stderr)
    model = Model(tuple(args.backends), args.max_num_batched_tokens, args.sliding_window)
    outcome = warm_tables(tables, model, device=args.device, cache=args.cache, jobs=args.jobs)
    if args.format == "json":
        print_json(outcome._asdict() | {"failures": [failure._asdict() for failure in outcome.failures]})
    else:
        print(*outcome.failures, outcome, sep="\n")
    return 1 if outcome.failures else 0
