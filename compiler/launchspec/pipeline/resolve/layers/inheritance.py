"""Merge the layers that launches inherit: the project's defaults, bases and overlays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from launchspec.base.rules import Rule
from launchspec.pipeline.load.documents import Document
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.layers.conflicts import Conflict, find_conflicts
from launchspec.pipeline.resolve.layers.edits import Layer
from launchspec.pipeline.resolve.layers.merge import Merger, State
from launchspec.pipeline.resolve.layers.reader import read_layer

MAX_BASE_DEPTH = 100


class Ancestry(NamedTuple):
    """The layers that come before a launch's own, merged."""

    layers: tuple[Layer, ...]
    state: State
    conflicts: tuple[Conflict, ...]  # between its overlays


class Ancestries:
    """Computes and caches the Ancestry for each base and list of overlays."""

    def __init__(self, documents: Sequence[Document], context: Context, merger: Merger) -> None:
        self._merger = merger
        self._layers: dict[tuple[str, str], Layer] = {}
        self._bases = {document.name: document for document in documents if document.kind == "base"}
        self._chains: dict[str | None, tuple[Layer, ...]] = {}
        self._known: dict[tuple[str | None, tuple[str, ...]], Ancestry | None] = {}
        for document in documents:
            if document.kind in ("project", "base", "overlay"):
                with context.report.catching():
                    layer = read_layer(document.kind, document.name, document.data, document, context)
                    self._layers[document.kind, document.name] = layer
        project = self._layers.get(("project", ""))
        self._chains[None] = (project,) if project else ()
        for name in self._bases:
            with context.report.catching():
                self._chain(name)

    def _chain(self, start: str) -> None:
        names: list[str] = []
        name: str | None = start
        while name is not None:
            if name in names:
                cycle = names[names.index(name) :]
                first = cycle.index(min(cycle))
                cycle = cycle[first:] + cycle[:first]
                raise Rule.BASE_CYCLE.error(
                    f"bases form a cycle: {' -> '.join([*cycle, cycle[0]])}",
                    *(self._bases[member].data.value_at("base") for member in cycle),
                    hint="remove one of these lines",
                )
            if ("base", name) not in self._layers:
                return
            if len(names) == MAX_BASE_DEPTH:
                raise Rule.PAST_LIMIT.error(
                    f"bases extend one another more than {MAX_BASE_DEPTH} deep", self._bases[name].at
                )
            names.append(name)
            name = self._bases[name].data.get("base")
        self._chains[start] = (*self._chains[None], *(self._layers["base", name] for name in reversed(names)))

    def get(self, base: str | None, overlays: tuple[str, ...]) -> Ancestry | None:
        """Return the Ancestry, or None if one of its layers is unknown or invalid (already reported)."""
        key = base, overlays
        if key not in self._known:
            self._known[key] = None
            if base in self._chains and all(("overlay", name) in self._layers for name in overlays):
                peers = [self._layers["overlay", name] for name in overlays]
                layers = (*self._chains[base], *peers)
                self._known[key] = Ancestry(
                    layers, self._merger.apply({}, layers), tuple(find_conflicts(peers))
                )
        return self._known[key]
