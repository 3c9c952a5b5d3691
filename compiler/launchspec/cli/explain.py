"""Print each final value of a launch, with every spec line that set or changed it, in the order applied."""

from __future__ import annotations

import argparse

from launchspec.cli.flags import add_shared, load_launch
from launchspec.cli.printing.results import one_line, print_json
from launchspec.explain import Explanation, Step, explain_launch


def configure(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "launch")
    parser.add_argument(
        "key",
        metavar="KEY",
        nargs="?",
        help="one key or section, such as env.NCCL_DEBUG, max-model-len or targets (default: all values)",
    )
    add_shared(parser, "--specs", "--allow-commands", "--strict", "--format")


def run(args: argparse.Namespace) -> int:
    found = explain_launch(load_launch(args), args.key)
    if args.format == "json":
        print_json(list(map(_as_json, found)))
        return 0
    for key, value, steps in found:
        print(f"{key} = {one_line(value)}" if value is not None else f"{key} is not set")
        if not steps:
            print("  the default: no layer sets it")
            continue
        places, layers = max(len(str(step.at)) for step in steps), max(len(step.layer) for step in steps)
        for step in steps:
            print(f"  {step.at!s:<{places}}   {step.layer:<{layers}}   {step.at.excerpt()[0]}")
    return 0


def _as_json(found: Explanation) -> dict[str, object]:
    return {"key": found.key, "value": found.value, "origins": list(map(_origin, found.steps))}


def _origin(step: Step) -> dict[str, object]:
    return step.at.to_json() | {"layer": step.layer, "action": step.edit.op, "key": step.edit.name}
