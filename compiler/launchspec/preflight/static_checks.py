"""Rerun the static checks with the switch values and the model files that preflight has."""

from __future__ import annotations

import os
from pathlib import Path

from launchspec.base.problems import Problem
from launchspec.base.source import Folder
from launchspec.pipeline.check.deployment.default_values import DefaultValues
from launchspec.pipeline.check.deployment.run import check_files
from launchspec.pipeline.check.deployment.too_few_gpus import check_machine
from launchspec.pipeline.load.recording_source import read_optional
from launchspec.pipeline.resolve.launch.evaluate import Evaluated
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.pipeline.resolve.launch.serve_flags import SectionValues, ServeFlags
from launchspec.preflight.dry_input import catalog_of
from launchspec.preflight.model_files import Files


def recheck(launch: Launch, values: Evaluated, model: Files) -> list[Problem]:
    def read(name: str) -> str | None:
        content = model.get(name)
        return content.decode() if isinstance(content, bytes) else _read_local(str(content or ""))

    serve = ServeFlags.of(values.serve, catalog_of(launch))
    env, container = SectionValues(values.env), SectionValues(values.container)
    start = DefaultValues(serve, env, container, launch.gpu, bool(launch.vars), launch.serve)
    at = launch.model_config.at if launch.model_config else serve["model"].at
    return [*check_files(start, read, _read_local, at), *check_machine(start)]


def _read_local(path: str) -> str | None:
    """Read a file by its absolute path. A relative one is skipped, since vLLM's working folder is unknown."""
    return read_optional(Folder(Path("/")), path) if os.path.isabs(path) else None
