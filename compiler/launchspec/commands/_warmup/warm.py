"""`launchspec warmup run`: warm tables in this process, to fill a Triton cache."""

from __future__ import annotations

import argparse
import sys

from launchspec._procedures.warmup.tables import generated_tables, no_rule_for
from launchspec._procedures.warmup.warm import warm_tables
from launchspec.commands._flags import add_backend, add_format, add_out, whole_number
from launchspec.commands.reporting import print_json
from launchspec_runtime.warmup.model import Model
from launchspec_runtime.warmup.policy import tables_from_environment

SUMMARY = "warm generated tables here, which fills the Triton cache"


def configure(parser: argparse.ArgumentParser) -> None:
    add_format(parser)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help="a name or a .json path (default: LAUNCHSPEC_WARMUP)"
    )
    add_backend(parser)
    parser.add_argument(
        "--device", metavar="CLASS", help="compile for this class, such as cuda:sm90, with no GPU"
    )
    parser.add_argument(
        "--cache", metavar="DIR", help="the Triton cache (default: TRITON_CACHE_DIR, or Triton's own)"
    )
    parser.add_argument(
        "--jobs", type=whole_number(), metavar="N", help="compiling processes (default: one for each core)"
    )
    parser.add_argument(
        "--sliding-window", type=whole_number(0), metavar="N", help="the model's, for adapters"
    )
    parser.add_argument(
        "--max-num-batched-tokens", type=whole_number(), metavar="N", help="the engine's, for adapters"
    )
    add_out(parser)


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
