"""List each launch or node with its model, vLLM release, GPU and targets, with switches at their defaults."""

from __future__ import annotations

import argparse
from typing import NamedTuple

from launchspec.base.phrases import in_columns
from launchspec.cli.flags import add_format, add_specs, add_strict, load_project
from launchspec.cli.printing.results import one_line, print_with_problems
from launchspec.pipeline.resolve.launch.evaluate import evaluate
from launchspec.pipeline.resolve.launch.model import Gpu, Launch

_HEADINGS = ["LAUNCH", "MODEL", "VLLM", "GPU", "TARGETS"]


class _Row(NamedTuple):
    """One launch or node, with its switches at their defaults."""

    name: str
    model: str | None
    release: str | None
    gpu: Gpu | None
    targets: list[str]

    def to_json(self) -> dict[str, object]:
        return self._asdict() | {"gpu": self.gpu.to_json() if self.gpu else None}


def configure(parser: argparse.ArgumentParser) -> None:
    add_specs(parser)
    add_strict(parser)
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    project = load_project(args)
    rows = [_row(project.launches[stem]) for stem in sorted(project.launches)]
    if args.format == "json":
        print_with_problems({"launches": [row.to_json() for row in rows]}, project.warnings)
    elif rows:
        for line in in_columns([_HEADINGS, *map(_cells, rows)], left=len(_HEADINGS)):
            print(line.rstrip())
    else:
        print(f"{args.specs} has no launch; add a document with kind: launch")
    return 0


def _row(launch: Launch) -> _Row:
    model = evaluate(launch).serve.get("model")
    release = launch.vllm.release if launch.vllm else None
    targets = [target.name for target in launch.targets]
    return _Row(launch.stem, model.text if model else None, release, launch.gpu, targets)


def _cells(row: _Row) -> list[str]:
    gpu, targets = str(row.gpu) if row.gpu else None, ", ".join(row.targets) or None
    texts = row.name, row.model, row.release, gpu, targets
    return ["-" if text is None else one_line(text) for text in texts]
