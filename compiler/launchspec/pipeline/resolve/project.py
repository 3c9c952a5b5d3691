"""A whole project, resolved."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from launchspec.base.problems import Problem, SourceFile
from launchspec.base.source import Source
from launchspec.pipeline.resolve.kinds.bundle import Bundle
from launchspec.pipeline.resolve.kinds.kernel_model import KernelSet
from launchspec.pipeline.resolve.kinds.trace import Trace
from launchspec.pipeline.resolve.kinds.warmup import Table
from launchspec.pipeline.resolve.launch.model import Launch


class Project(NamedTuple):
    """Every document of the specs, resolved. Launches are keyed by `Launch.stem`, the other kinds by name."""

    source: Source
    launches: Mapping[str, Launch]
    kernels: Mapping[str, KernelSet]
    warmup: Mapping[str, Table]
    traces: Mapping[str, Trace]
    bundles: Mapping[str, Bundle]
    files: Mapping[str, SourceFile]  # files that specs refer to, by path from the specs folder
    warnings: tuple[Problem, ...]
