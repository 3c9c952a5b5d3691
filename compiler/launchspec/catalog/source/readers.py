"""The readers of the catalog sections that come from a release's source."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from launchspec.catalog.model import Facts
from launchspec.catalog.source.classes import read_classes
from launchspec.catalog.source.facts import read_facts
from launchspec.catalog.source.metrics import read_metrics

# By section. A reader takes the folder of the `vllm` package, and returns JSON objects by name.
READERS: dict[str, Callable[[Path], Mapping[str, Facts]]] = {
    "classes": read_classes,
    "facts": read_facts,
    "metrics": read_metrics,
}


def read_source(package: Path) -> dict[str, Mapping[str, Facts]]:
    """Read every such section from the folder of a `vllm` package."""
    return {section: read(package) for section, read in READERS.items()}
