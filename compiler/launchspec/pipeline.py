"""The stages in order: load, validate, resolve, check, render."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from launchspec.diagnostics import Problem, Report
from launchspec.load.documents import load_documents
from launchspec.load.source import Source
from launchspec.render.output import Output
from launchspec.resolve.context import Context
from launchspec.validate.documents import validate_documents


class Project(NamedTuple):
    kernels: Mapping[str, Any]
    warmup: Mapping[str, Any]
    warnings: tuple[Problem, ...]


def resolve_project(source: Source, allow_commands: bool = False) -> Project:
    report = Report()
    documents = validate_documents(load_documents(source, report), report)
    context = Context(source, report, allow_commands)
    resolved = []
    for kind in "kernels", "warmup":
        chosen = [document for document in documents if document.kind == kind]
        resolved.append(
            importlib.import_module(f"launchspec.resolve.{kind}").resolve_all(chosen, context)
            if chosen
            else {}
        )
    report.raise_if_errors()
    return Project(resolved[0], resolved[1], tuple(report.problems))


def render_project(project: Project) -> Iterator[Output]:
    for kind, resolved in ("kernels", project.kernels), ("warmup", project.warmup):
        if resolved:
            yield from importlib.import_module(f"launchspec.render.{kind}").render_all(resolved)
