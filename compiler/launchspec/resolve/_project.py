"""A whole project, resolved."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from launchspec.diagnostics import Problem, SourceFile
from launchspec.load.source import Source
from launchspec.resolve._kinds.bundle import Bundle
from launchspec.resolve._kinds.kernels_model import KernelSet
from launchspec.resolve._kinds.trace import Trace
from launchspec.resolve._kinds.warmup import Table
from launchspec.resolve._launch.model import Launch


class Project(NamedTuple):
    """Every document of the specs, resolved: launches by their stems, and the other kinds by name."""

    source: Source
    launches: Mapping[str, Launch]
    kernels: Mapping[str, KernelSet]
    warmup: Mapping[str, Table]
    traces: Mapping[str, Trace]
    bundles: Mapping[str, Bundle]
    files: Mapping[str, SourceFile]  # what the specs refer to, by path from the specs folder
    warnings: tuple[Problem, ...]
