"""The stages in order: load, validate, resolve, check, render."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from launchspec.check.launches import check_launches
from launchspec.check.nodes import check_nodes
from launchspec.diagnostics import Problem, Report, SourceFile
from launchspec.load.documents import Document, load_documents
from launchspec.load.source import Source
from launchspec.render.launches import render_launches
from launchspec.render.output import Output
from launchspec.resolve._launch.launches import LaunchResolver
from launchspec.resolve._launch.model import Launch
from launchspec.resolve.context import Context
from launchspec.validate.documents import validate_documents
from launchspec.validate.references import validate_references


class Project(NamedTuple):
    source: Source
    launches: Mapping[str, Launch]  # by stem
    kernels: Mapping[str, Any]
    warmup: Mapping[str, Any]
    traces: Mapping[str, Any]
    bundles: Mapping[str, Any]
    files: Mapping[str, SourceFile]  # what the specs refer to, by path from the specs folder
    warnings: tuple[Problem, ...]


def resolve_project(source: Source, allow_commands: bool = False, check_vllm: bool = True) -> Project:
    """Raises one SpecError with every problem found. `check_vllm` covers the catalog and the model's fit."""
    report = Report()
    project = _resolve(Context(source, report, allow_commands), check_vllm)
    report.raise_if_errors()
    return project._replace(warnings=tuple(report.problems))


def compile_project(source: Source, allow_commands: bool = False) -> tuple[Project, list[Output]]:
    """Resolve and render, with the problems of both in one SpecError."""
    report = Report()
    project = _resolve(Context(source, report, allow_commands))
    # Other kinds are rendered only from faultless specs, and their rendering finds no new problem.
    outputs = list(
        _render(project._replace(kernels={}, warmup={}, traces={}) if report.failed else project, report)
    )
    report.raise_if_errors()
    return project._replace(warnings=tuple(report.problems)), outputs


def _resolve(context: Context, check_vllm: bool = True) -> Project:
    report = context.report
    loaded = load_documents(context.source, report)
    unread = [at.file.text for problem in report.problems for at in problem.positions[:1]]
    documents = validate_documents(loaded, report)
    validate_references(loaded, unread, report)
    kernels = _resolve_kind("kernels", documents, context)
    warmup = _resolve_kind("warmup", documents, context)
    resolver = LaunchResolver(documents, context, kernels)
    context.launches, context.derive = resolver.launches, resolver.derive
    # These name launches, and would only report the faulty ones again as unknown.
    whole = not report.failed
    traces = _resolve_kind("trace", documents, context) if whole else {}
    bundles = _resolve_kind("bundle", documents, context) if whole else {}
    launches = [*resolver.launches.values(), *resolver.derived]
    check_launches(launches, report)
    check_nodes(resolver.launches.values(), report)
    if check_vllm:
        _check_against_vllm(launches, report)
    return Project(context.source, resolver.launches, kernels, warmup, traces, bundles, context.files, ())


def _resolve_kind(kind: str, documents: Sequence[Document], context: Context) -> Mapping[str, Any]:
    """A kind's code is imported only by a project that has such a document."""
    resolved: Mapping[str, Any] = {}
    if chosen := [document for document in documents if document.kind == kind]:
        with context.report.catching():
            resolved = importlib.import_module(f"launchspec.resolve.{kind}").resolve_all(chosen, context)
    return resolved


def _check_against_vllm(launches: Sequence[Launch], report: Report) -> None:
    for module, chosen in (
        ("vllm", [launch for launch in launches if launch.vllm]),
        ("fit", [launch for launch in launches if launch.model_config]),
    ):
        if chosen:
            importlib.import_module(f"launchspec.check.{module}").check_launches(chosen, report)


def _render(project: Project, report: Report) -> Iterator[Output]:
    tables: list[Output] = []
    for kind, resolved in ("kernels", project.kernels), ("warmup", project.warmup), ("trace", project.traces):
        if resolved:
            tables += importlib.import_module(f"launchspec.render.{kind}").render_all(resolved)
    yield from render_launches(project.launches.values(), project.source, report, tables)
    yield from tables
