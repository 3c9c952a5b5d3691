"""The table of built-in targets."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from launchspec.base.problems import SpecError
from launchspec.base.source import Source
from launchspec.pipeline.check.subject import Abilities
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
from launchspec.pipeline.render.templating.templates import Templates
from launchspec.pipeline.render.writer import BaseWriter


class TargetType(NamedTuple):
    """How a target's writer is made, and what its file can do."""

    writer: type[BaseWriter]
    abilities: Abilities
    # Where users may have had a template of its name first: a value that only the built-in template gets.
    # One of theirs that does not read it stays a target of their own.
    mark: str = ""


_STATIC = Abilities(switches=False, variables="any")

TARGETS = {
    "env": TargetType(env.Writer, Abilities(switches=True, variables="any", packs=True)),
    "serve": TargetType(serve.Writer, Abilities(switches=False, variables="none")),
    "script": TargetType(script.Writer, Abilities(switches=True, variables="any")),
    "docker-env": TargetType(docker_env.Writer, Abilities(switches=False, variables="own-name")),
    "compose-env": TargetType(compose_env.Writer, _STATIC._replace(packs=True)),
    "compose": TargetType(
        compose.Writer, _STATIC._replace(reads_before_setting=True, container="as-written")
    ),
    "docker-run": TargetType(
        docker_run.Writer, Abilities(switches=True, variables="any", container="as-written"), "docker_run"
    ),
    "kubernetes": TargetType(manifest.Writer, _STATIC._replace(container="fitted")),
    "lws": TargetType(lws.Writer, _STATIC._replace(container="fitted", finds_head=True), "lws_documents"),
    "systemd": TargetType(systemd.Writer, _STATIC),
    "slurm": TargetType(
        slurm.Writer, Abilities(switches=True, variables="any", finds_head=True), "sbatch_lines"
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
    if not mark or name not in templates.by_target:
        return False
    # A template that cannot be read is reported where it is used.
    with suppress(SpecError):
        return f"{name}.j2" not in templates.own or mark not in templates.names_used(f"{name}.j2")
    return True
