"""The data types of a trace, independent of its file format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
"""Routes have the shape (rows, MoE layers, top-k). A cell that the source left unfilled is all -1."""

MAX_LAYERS = 1024
MAX_EXPERTS = 32767
MAX_TOP_K = 256
MAX_CELLS = 1 << 20
"""Layers times experts. The largest open models have about 25,000."""


@dataclass(frozen=True)
class Steps:
    """How speculative decoding grouped a request's decode rows."""

    accepted: Ints
    rejected: Ints
    rejected_routes: Ints


@dataclass(frozen=True)
class TracedRequest:
    id: str
    label: str
    prefill_rows: int
    rows: int
    blocks: Callable[[], Iterator[Ints]]
    """The routes in order, a few megabytes at a time."""
    steps: Callable[[], Steps] | None = None

    @property
    def decode_rows(self) -> int:
        return self.rows - self.prefill_rows


@dataclass(frozen=True)
class Trace:
    name: str
    model: str | None
    layers: tuple[int, ...]
    """The model's number for each MoE layer."""
    total_layers: int
    experts: int
    top_k: int
    requests: tuple[TracedRequest, ...]
    expert_bytes: tuple[int, ...] | None = None
    prefill_chunk: int | None = None
    """The most prompt tokens that the engine ran in one step."""
    report: dict[str, Any] = field(default_factory=dict)
    """The capture's own report.json."""
    notes: tuple[str, ...] = ()
