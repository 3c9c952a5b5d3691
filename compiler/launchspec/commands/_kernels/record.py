"""`launchspec kernels record`: run a workload, and write the autotuner's choices into a spec."""

from __future__ import annotations

import argparse

from launchspec._phrases import count
from launchspec._procedures.kernels.record import record_choices
from launchspec.commands._flags import add_format, add_specs_folder
from launchspec.commands._warnings import printed_warnings
from launchspec.commands.reporting import print_json
from launchspec.commands.workload import add_workload, workload_command, workload_stdout

SUMMARY = "run a workload, and write the autotuner's choices into a spec"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--set", metavar="NAME", help="the kernel set (default: the model's, else a new one)")
    parser.add_argument("--model", required=True, metavar="NAME", help="the model's name in the set")
    parser.add_argument("--repo", help="the model's repository, to note in the spec")
    parser.add_argument("--revision", help="that repository's revision")
    parser.add_argument("--replace", action="store_true", help="drop the model's entries that this run lacks")
    add_specs_folder(parser)
    add_format(parser)
    add_workload(parser)


def run(args: argparse.Namespace) -> int:
    with printed_warnings() as warnings:
        path, name, choice, timings = record_choices(
            workload_command(args),
            args.specs,
            args.model,
            warnings,
            set_name=args.set,
            repo=args.repo,
            revision=args.revision,
            replace=args.replace,
            stdout=workload_stdout(args),
        )
    entries = sum(len(kernel.entries) for kernel in choice.kernels.values())
    if args.format == "json":
        totals = {"kernels": len(choice.kernels), "entries": entries, "timings": timings}
        print_json({"spec": str(path), "set": name, "model": choice.model, "device": choice.device, **totals})
    else:
        found = f"{count(entries, 'choice')} of {count(len(choice.kernels), 'kernel')}"
        print(
            f"recorded {found} for {choice.model} on {choice.device} ({count(timings, 'timing')}) in {path}"
        )
        print(f"`launchspec generate` writes them to {choice.folder}")
    return 0
