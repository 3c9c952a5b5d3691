"""A trace as the analysis sees it, whichever file it came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
"""Routes have the shape (rows, MoE layers, top-k). A cell that the source left unfilled is all -1."""

MAX_LAYERS = 1024
MAX_EXPERTS = 32767
MAX_CELLS = 1 << 20
"""Layers times experts. The largest open models have about 25,000."""


@dataclass(frozen=True)
class Steps:
    """How speculative decoding grouped a request's decode rows."""

    accepted: Ints
    rejected: Ints
    rejected_routes: Ints


@dataclass(frozen=True)
class Request:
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
    requests: tuple[Request, ...]
    expert_bytes: tuple[int, ...] | None = None
    prefill_chunk: int | None = None
    """The most prompt tokens that the engine ran in one step."""
    report: dict[str, Any] = field(default_factory=dict)
    """What the capture said of itself."""
    notes: tuple[str, ...] = ()


def filled_cells(routes: Ints) -> NDArray[np.bool_]:
    """Which (row, layer) cells hold top-k distinct experts."""
    slots = np.ascontiguousarray(routes.transpose(2, 0, 1))
    filled: NDArray[np.bool_] = slots.min(axis=0) >= 0
    for later in range(1, len(slots)):
        for earlier in range(later):
            filled &= slots[later] != slots[earlier]
    if len(slots) == 1 and routes.shape[1] >= 4:
        # With top-1, expert 0 is a real choice in one layer, but not in all of them at once.
        filled &= slots[0].any(axis=1, keepdims=True)
    return filled


def blank_unfilled(routes: Ints) -> Ints:
    """A copy as int16, with -1 throughout each unfilled cell."""
    clean = routes.astype(np.int16)
    clean[~filled_cells(clean)] = -1
    return clean
