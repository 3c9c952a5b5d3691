"""`launchspec warmup run`: warm tables in this process, to fill a Triton cache."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys

from launchspec._preconditions import require_extra
from launchspec._rules import Rule
from launchspec.commands._warmup.inputs import generated_tables, no_rule_for
from launchspec.commands.reporting import print_json
from launchspec_runtime.warmup import offline
from launchspec_runtime.warmup.model import Model
from launchspec_runtime.warmup.policy import Policy, tables_from_environment
from launchspec_runtime.warmup.runner import Warmup
from launchspec_runtime.warmup.table import NoDeviceError, WarmupError


def run(args: argparse.Namespace) -> int:
    tables = list(generated_tables(args.tables or tables_from_environment(), args.out).values())
    if not tables:
        raise Rule.USAGE.error(
            "no table to warm", hint="name one, or source a launch that has a warmup: line"
        )
    if note := no_rule_for(args.backends, tables):
        print(f"note: {note}", file=sys.stderr)
    require_extra("fla", "triton")
    if args.cache:
        os.makedirs(args.cache, exist_ok=True)
        os.environ["TRITON_CACHE_DIR"] = os.path.abspath(args.cache)
    # As under `python -m`, but last, so that a user's own kernels are found and hide nothing.
    sys.path.append(os.getcwd())

    groups = [group for table in tables for group in table.select_or_all(args.backends)]
    model = Model(tuple(args.backends), args.max_num_batched_tokens, args.sliding_window)
    try:
        # vLLM logs to stdout while it is imported.
        with contextlib.redirect_stdout(sys.stderr):
            if args.device:
                offline.pretend(args.device)
            outcome = Warmup(groups, model, Policy(True, args.jobs).processes).finish()
    except NoDeviceError as error:
        raise Rule.WORKLOAD_FAILED.error(
            str(error), hint="to compile without one, add --device, such as cuda:sm90"
        ) from None
    except WarmupError as error:
        raise Rule.WORKLOAD_FAILED.error(str(error)) from None

    if args.format == "json":
        print_json(outcome._asdict() | {"failures": [failure._asdict() for failure in outcome.failures]})
    else:
        print(*outcome.failures, outcome, sep="\n")
    return 1 if outcome.failures else 0
