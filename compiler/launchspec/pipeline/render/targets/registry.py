"""The table of built-in targets."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from launchspec.base.problems import Report, SpecError
from launchspec.base.source import Source
from launchspec.pipeline.check.subject import Abilities
from launchspec.pipeline.render.nodes import NO_GROUPS, Groups
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.render.targets import (
    compose,
    compose_env,
    docker_env,
    env,
    lws,
    script,
    serve,
    slurm,
    systemd,
)
from launchspec.pipeline.render.targets.docker_run import script as docker_run
from launchspec.pipeline.render.targets.kubernetes import manifest
from launchspec.pipeline.render.templating.templates import Templates, names_used
from launchspec.pipeline.resolve.launch.model import Launch, Target


class Writer(Protocol):
    """One target with one set of options. It lives for one run, so it may remember what launches share."""

    @property
    def holds(self) -> Collection[str]:
        """The sections that it can write."""

    def render(self, launch: Launch) -> Iterable[Output]:
        """The files of one launch, which comes without what the target omits."""


class Run(NamedTuple):
    """What all writers of one run share."""

    templates: Templates
    tables: Sequence[Output]  # the kernel and warmup files, for a target that carries a copy
    cluster_names: dict[tuple[str, str], Launch]  # by namespace and name
    groups: Groups = NO_GROUPS
    report: Report | None = None  # for warnings


class TargetType(NamedTuple):
    """How a target's writer is made, and what its file can do."""

    writer: Callable[[Target, Run], Writer]
    abilities: Abilities
    # Where users may have had a template of its name first: a value that only the built-in template gets.
    # One of theirs that does not read it stays a target of their own.
    mark: str = ""


def _plain(writer: Callable[[Target, Templates], Writer]) -> Callable[[Target, Run], Writer]:
    """A writer that needs only the templates."""
    return lambda target, run: writer(target, run.templates)


def _with_nodes(writer: Callable[[Target, Templates, Groups], Writer]) -> Callable[[Target, Run], Writer]:
    """A writer whose file for one node depends on the others."""
    return lambda target, run: writer(target, run.templates, run.groups)


def _in_cluster(writer: type[manifest.Writer]) -> Callable[[Target, Run], Writer]:
    return lambda target, run: writer(
        target, run.templates, run.tables, run.cluster_names, run.groups, run.report
    )


_STATIC = Abilities(switches=False, variables="any")

TARGETS = {
    "env": TargetType(_plain(env.Writer), Abilities(switches=True, variables="any", packs=True)),
    "serve": TargetType(_plain(serve.Writer), Abilities(switches=False, variables="none")),
    "script": TargetType(_plain(script.Writer), Abilities(switches=True, variables="any")),
    "docker-env": TargetType(_plain(docker_env.Writer), Abilities(switches=False, variables="own-name")),
    "compose-env": TargetType(_plain(compose_env.Writer), _STATIC._replace(packs=True)),
    "compose": TargetType(
        _with_nodes(compose.Writer), _STATIC._replace(reads_before_setting=True, container="as-written")
    ),
    "docker-run": TargetType(
        _with_nodes(docker_run.Writer),
        Abilities(switches=True, variables="any", container="as-written"),
        "docker_run",
    ),
    "kubernetes": TargetType(_in_cluster(manifest.Writer), _STATIC._replace(container="fitted")),
    "lws": TargetType(
        _in_cluster(lws.Writer), _STATIC._replace(container="fitted", finds_head=True), "lws_documents"
    ),
    "systemd": TargetType(_with_nodes(systemd.Writer), _STATIC),
    "slurm": TargetType(
        _with_nodes(slurm.Writer), Abilities(switches=True, variables="any", finds_head=True), "sbatch_lines"
    ),
}


def abilities_of(name: str, taken: Collection[str] = ()) -> Abilities:
    """What the built-in target of that name can do, or else a user's template. See `taken_names`."""
    return TARGETS[name].abilities if name in TARGETS and name not in taken else _STATIC


def taken_names(source: Source) -> frozenset[str]:
    """The names of built-in targets that, in this project, stand for targets of the user's own."""
    templates = Templates(source)
    return frozenset(name for name in TARGETS if is_taken(name, templates))


def is_taken(name: str, templates: Templates) -> bool:
    mark = TARGETS[name].mark
    if not mark or not any(file.split(".")[0] == name for file in templates.own if "/" not in file):
        return False
    # A template that cannot be read is reported where it is used.
    with suppress(SpecError):
        return f"{name}.j2" not in templates.own or mark not in names_used(templates, f"{name}.j2")
    return True
