"""Turn a file's starts into launches, and run the checks of `generate` on them."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from types import MappingProxyType
from typing import NamedTuple

from launchspec.base.problems import Position, Problem, Report, SourceFile, SpecError, option_at
from launchspec.base.rules import FINDINGS, Rule
from launchspec.base.source import Folder
from launchspec.catalog.images import is_official
from launchspec.catalog.known_releases import BUILT_IN_ONLY, KnownReleases
from launchspec.catalog.model import Catalog
from launchspec.lint.hints import with_lint_hint
from launchspec.lint.keywords import keyword_problems, with_flags
from launchspec.lint.release_certainty import NAME_RULES, Release, adjust_severity, release_of
from launchspec.lint.start_layer import Spot, StartLayer
from launchspec.pipeline.check.deployment.loopback_address import PREFILL, SCHEDULED, is_prefill
from launchspec.pipeline.check.deployment.readable_files import LAUNCH_FILES
from launchspec.pipeline.check.registry import run_checks
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.render.targets.registry import abilities_of
from launchspec.pipeline.resolve.launch.assembly import Assembler, Identity, Merged
from launchspec.pipeline.resolve.launch.model import Launch, ModelConfig, Target
from launchspec.pipeline.resolve.layers.edits import Edit, Layer
from launchspec.pipeline.resolve.layers.merge import Merger
from launchspec.pipeline.resolve.project import Project
from launchspec.scan.model import FoundStart, Search

# The only rules that apply to one branch's arguments, since they hold whatever the other branches add.
_BRANCH_RULES = NAME_RULES | {str(Rule.REFUSED_VALUE), str(Rule.OUT_OF_RANGE), str(Rule.UNKNOWN_PARSER)}


class LintOptions(NamedTuple):
    """The command-line options, which apply to every start."""

    catalog: Catalog | None = None
    gpu: str | None = None
    extra: Sequence[str] = ()  # patterns for the names of a fork's flags and variables
    allow: frozenset[str] = frozenset()
    known: KnownReleases = BUILT_IN_ONLY  # it includes `catalog`
    models: Mapping[str, ModelConfig] = MappingProxyType({})  # by the name that a start gives its model


class CheckedStart(NamedTuple):
    """One start, the launch built from it, and its findings."""

    start: FoundStart
    release: Release
    launch: Launch | None  # see `CheckedFile.drop_launches`
    layer: StartLayer
    findings: list[tuple[Problem, Spot | None]]


def check_file(search: Search, options: LintOptions, report: Report) -> list[CheckedStart]:
    """Check each start of a file, and add the findings to the report."""
    checked, seen_variables = [], set[int]()
    is_alone = sum(not start.conditional for start in search.starts) == 1
    for start in search.starts:
        release = release_of(start, options.catalog, options.known)
        start = with_flags(start, release.catalog)
        layer = StartLayer(start, release.catalog, search.read, seen_variables)
        try:
            launch = _launch_of(layer, release, options, is_alone)
        except SpecError as error:
            search.give_up(error.problems[0].message, start.at)
        else:
            # A log's arguments have been through vLLM itself.
            findings = [] if start.kind == "log" else list(_findings(launch, layer, release))
            for problem in layer.unread:
                search.give_up(problem.message, next(iter(problem.positions), start.at))
            checked.append(CheckedStart(start, release, launch, layer, findings))
    seen = set()
    for start, release, _, _, findings in checked:
        for problem, _ in findings:
            # A branch repeats the arguments of its start, and starts share variables: report each once.
            key = problem.rule, problem.positions[:1]
            if not (start.conditional and key in seen):
                report.add(problem)
            seen.add(key)
        if release.name and not release.is_exact and start.kind != "log":
            message = f"there is no catalog for vLLM {release.name}, so only a misspelt name is an error"
            nearest = release.catalog.release
            hint = f"it was checked against {nearest}; run `launchspec catalog add {release.name}`"
            image = None if start.reinstalled else start.image
            at, is_sure = (image.at, is_official(image.by_default)) if image else (start.at, False)
            report.add(Rule.UNCHECKED_RELEASE.problem(message, at, hint=hint, warning=not is_sure))
    return checked


def assemble(name: str, at: Position, edits: Sequence[Edit], options: LintOptions) -> Launch:
    """Build the launch that these edits describe, on the GPU that --gpu names."""
    if options.gpu is not None:
        flag = option_at("--gpu", options.gpu)
        edits = [*edits, Edit(("gpu", "name"), "set", options.gpu, flag, flag)]
    merger, layers = Merger(), (Layer("launch", name, edits),)
    merged = Merged(Identity(name, None, "", at.file.name, at, {}), {}, layers, merger.apply({}, layers))
    return Assembler(merger, {}, options.known).assemble(merged)


def _launch_of(layer: StartLayer, release: Release, options: LintOptions, is_alone: bool) -> Launch:
    """Build the start's launch. `is_alone` means that its file has no other."""
    start, at = layer.start, layer.start.at
    version = Edit(("vllm", "release"), "set", release.catalog.release, at, at)
    options = options._replace(gpu=options.gpu or start.card)
    launch = assemble(f"{at.file.name}:{at.line}", at, [version, *layer.edits], options)
    assert launch.vllm
    # A start that gives --nnodes is one node of a multi-node launch, so the checks of nodes apply to it.
    is_node = "nnodes" in launch.serve and not layer.arguments.is_incomplete and "config" not in launch.serve
    target = "docker-run" if start.run else "kubernetes" if start.pod else "compose"
    given = {
        "command": [word.by_default for word in start.program],
        PREFILL: is_prefill([*start.names, at.file.name]),
        # A job with several starts may keep them on one machine.
        SCHEDULED: start.kind == "Slurm job" and is_alone,
    }
    return replace(
        launch,
        node=str(at.line) if is_node else None,
        vllm=launch.vllm._replace(extra_env=tuple(options.extra), extra_flags=tuple(options.extra)),
        targets=(Target(target, given, at),),
        allow=options.allow,
        model_config=options.models.get(layer.model_name.rstrip("/")),
    )


def _findings(launch: Launch, layer: StartLayer, release: Release) -> Iterator[tuple[Problem, Spot | None]]:
    start, found = layer.start, Report()
    folder = _LintedFolder(os.path.dirname(start.at.file.name) or ".")
    project = Project(folder, {launch.stem: launch}, {}, {}, {}, {}, {}, ())
    run_checks(Subject(project, [launch], (), abilities_of), found)
    if start.call and launch.vllm:
        extra = [pattern.lstrip("-").replace("-", "_") for pattern in launch.vllm.extra_flags]
        names = (one.name.text for one in start.call.keywords)
        accepted = frozenset(name for name in names if any(fnmatchcase(name, one) for one in extra))
        yield from (
            (one, None) for one in keyword_problems(start, release, accepted) if one.rule not in launch.allow
        )
    for problem in (*layer.problems, *found.problems):
        if problem.rule in (_BRANCH_RULES if start.conditional else FINDINGS) - launch.allow:
            spot = next(filter(None, map(layer.spots.get, problem.positions)), None)
            problem = problem._replace(positions=problem.positions or (start.at,))
            if kept := adjust_severity(with_lint_hint(problem), spot, start, release):
                yield kept, spot


class _LintedFolder(Folder):
    """The linted file's folder. Relative volumes resolve from it, as from generated/launch for a spec."""

    def read(self, path: str) -> SourceFile:
        if os.path.isabs(path):  # of --model-config
            return super().read(path)
        # Undo the prefix that the check adds. Both paths go below enough dummy folders for every "..".
        deep = "/_" * path.count("/") + "/_/_"
        return super().read(posixpath.relpath(f"{deep}/{path}", f"{deep}/{LAUNCH_FILES}"))
