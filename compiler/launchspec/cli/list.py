"""List each launch or node with its model, vLLM release, GPU and targets, with switches at their defaults."""

from __future__ import annotations

import argparse
from typing import Any

from launchspec.base.phrases import in_columns
from launchspec.cli.flags import add_shared, load_project
from launchspec.cli.printing.results import one_line, print_with_problems
from launchspec.pipeline.resolve.launch.evaluate import evaluate
from launchspec.pipeline.resolve.launch.model import Launch

_HEADINGS = ["LAUNCH", "MODEL", "VLLM", "GPU", "TARGETS"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "--specs", "--allow-commands", "--strict", "--format")


def run(args: argparse.Namespace) -> int:
    project = load_project(args)
    launches = [project.launches[stem] for stem in sorted(project.launches)]
    if args.format == "json":
        print_with_problems({"launches": list(map(_as_json, launches))}, project.warnings)
    elif launches:
        for line in in_columns([_HEADINGS, *map(_cells, launches)], left=len(_HEADINGS)):
            print(line.rstrip())
    else:
        print(f"{args.specs} has no launch; add a document with kind: launch")
    return 0


def _as_json(launch: Launch) -> dict[str, Any]:
    model = evaluate(launch).serve.get("model")
    return {
        "name": launch.stem,
        "model": model.text if model else None,
        "release": launch.vllm.release if launch.vllm else None,
        "gpu": launch.gpu.to_json() if launch.gpu else None,
        "targets": [target.name for target in launch.targets],
    }


def _cells(launch: Launch) -> list[str]:
    row, gpu = _as_json(launch), str(launch.gpu) if launch.gpu else None
    texts = row["name"], row["model"], row["release"], gpu, ", ".join(row["targets"]) or None
    return ["-" if text is None else one_line(text) for text in texts]
