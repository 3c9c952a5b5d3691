"""`launchspec warmup`: plan, run, record and verify."""

from __future__ import annotations

import argparse
import importlib

from launchspec.commands._flags import add_format, add_out, add_specs, whole_number
from launchspec.commands.workload import add_workload
from launchspec_runtime.warmup.learning import MAX_GUESSES


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        add_format(added)
        return added

    plan = action("plan", "list the cases that the specs' tables warm; needs no torch")
    plan.add_argument(
        "tables",
        nargs="*",
        metavar="TABLE",
        help="default: all, or with --backend all that have backend rules",
    )
    _add_backend(plan)
    add_specs(plan)

    run = action("run", "warm generated tables here, which fills the Triton cache")
    run.add_argument(
        "tables", nargs="*", metavar="TABLE", help="a name or a .json path (default: LAUNCHSPEC_WARMUP)"
    )
    _add_backend(run)
    run.add_argument(
        "--device", metavar="CLASS", help="compile for this class, such as cuda:sm90, with no GPU"
    )
    run.add_argument(
        "--cache", metavar="DIR", help="the Triton cache (default: TRITON_CACHE_DIR, or Triton's own)"
    )
    run.add_argument(
        "--jobs", type=whole_number(), metavar="N", help="compiling processes (default: one for each core)"
    )
    run.add_argument("--sliding-window", type=whole_number(0), metavar="N", help="the model's, for adapters")
    run.add_argument(
        "--max-num-batched-tokens", type=whole_number(), metavar="N", help="the engine's, for adapters"
    )
    add_out(run)

    record = action("record", "run a workload and add the kernels that it launches to a table's spec")
    record.add_argument("--table", required=True, metavar="NAME", help="a new one goes to warmup/NAME.yaml")
    record.add_argument("--replace", action="store_true", help="write the spec anew instead of adding to it")
    record.add_argument(
        "--guesses",
        type=whole_number(0),
        default=MAX_GUESSES,
        metavar="N",
        help="the most unseen cases to add for one kernel (default: %(default)s)",
    )
    record.add_argument(
        "--chosen-only",
        action="store_true",
        help="leave out what an autotuner only timed, for pins that are recorded in the same run",
    )
    add_specs(record)

    verify = action("verify", "run a workload after warmup and list each late compile")
    verify.add_argument(
        "--table",
        dest="tables",
        action="append",
        default=[],
        metavar="TABLE",
        help="a name or a .json path; may be repeated (default: the workload's own LAUNCHSPEC_WARMUP)",
    )
    _add_backend(verify)
    add_out(verify)

    for observing in record, verify:
        observing.add_argument(
            "--pins", metavar="DIR", help="run with this generated folder of kernel choices"
        )
        add_workload(observing)


def run(args: argparse.Namespace) -> int:
    status: int = importlib.import_module(f"launchspec.commands.warmup_{args.action}").run(args)
    return status


def _add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        dest="backends",
        action="append",
        default=[],
        metavar="NAME",
        help="an attention backend of the model; may be repeated (default: every group)",
    )
