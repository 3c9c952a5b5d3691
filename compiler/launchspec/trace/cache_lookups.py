"""Convert routes into the lookups that an expert cache would see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from launchspec.base.rules import Rule
from launchspec.trace.model import Ints, Trace, TracedRequest
from launchspec.trace.numba_jit import compiled
from launchspec.trace.statistics import histogram

PREFILL, DECODE, SEED = 0, 1, 2


class RequestSpan(NamedTuple):
    """The positions of one request's lookups in a stream."""

    start: int
    decode_start: int
    stop: int
    prefill_counts: Ints


@dataclass(frozen=True)
class Stream:
    """Lookups in order. A key is `layer * experts + expert`.

    A batch is one layer's work in one step. Its keys are distinct and are needed at once; they are ordered
    by their last use within the step.
    """

    layers: int
    experts: int
    keys: Ints
    batches: Ints
    phases: Ints
    parts: tuple[RequestSpan, ...] = ()
    decode_tokens: int = 0

    @cached_property
    def by_layer(self) -> list[Ints]:
        """The positions of each layer's lookups."""
        layer = (self.keys // self.experts).astype(np.int16)
        order = np.argsort(layer, kind="stable").astype(np.int32)
        return np.split(order, np.cumsum(np.bincount(layer, minlength=self.layers))[:-1])

    @cached_property
    def widest_steps(self) -> Ints:
        """For each layer, the most experts that one decode step needs."""
        widest = np.zeros(self.layers, np.int64)
        for layer, positions in enumerate(self.by_layer):
            batches = self.batches[positions[self.phases[positions] == DECODE]]
            widest[layer] = np.unique(batches, return_counts=True)[1].max(initial=0)
        return widest


def sample(trace: Trace, max_lookups: int) -> list[tuple[TracedRequest, int]]:
    """Choose the requests to replay and their row counts: all, or an even sample within `max_lookups`."""
    per_row = len(trace.layers) * trace.top_k

    def cost(request: TracedRequest) -> int:
        steps = -(-request.prefill_rows // (trace.prefill_chunk or request.prefill_rows or 1))
        prefill = min(request.prefill_rows * per_row, steps * len(trace.layers) * trace.experts)
        return prefill + request.decode_rows * per_row

    total = sum(map(cost, trace.requests))
    if total <= max_lookups:
        return [(request, request.rows) for request in trace.requests]
    count = max(1, len(trace.requests) * max_lookups // total)
    # Shuffle instead of taking every nth request, which could line up with the order of the labels.
    order = np.random.RandomState(0).permutation(len(trace.requests))
    chosen = [trace.requests[index] for index in sorted(order[:count])]
    share = min(1.0, max_lookups / max(1, sum(map(cost, chosen))))
    return [(request, request.prefill_rows + int(np.ceil(request.decode_rows * share))) for request in chosen]


def build_stream(trace: Trace, requests: Sequence[tuple[TracedRequest, int]]) -> Stream:
    """Replay the requests one after another. Prefill runs in chunks of the engine's batch size."""
    keys, batches, phases, parts = [], [], [], []
    position = first_batch = decode_tokens = 0

    def add(phase: int, found: Ints, batch: Ints, steps: int) -> None:
        nonlocal position, first_batch
        keys.append(found)
        batches.append(batch + first_batch)
        phases.append(np.full(len(found), phase, np.int8))
        position += len(found)
        first_batch += steps * len(trace.layers)

    for request, rows in requests:
        start, decode = position, []
        counts = np.zeros((len(trace.layers), trace.experts), np.int32)
        # A prompt can be far longer than memory allows, but a chunk's lookups need only each last use.
        last_use = np.full(counts.shape, -1, np.int64)
        for first_row, block, ends_chunk in _pieces(request, rows, trace.prefill_chunk):
            if first_row >= request.prefill_rows:
                decode.append(block)
                continue
            counts += histogram(block, trace.experts)
            _update_last_use(np.ascontiguousarray(block), first_row, last_use)
            if ends_chunk:
                order = np.argsort(last_use, axis=1).astype(np.int32)
                layers, places = np.nonzero(np.take_along_axis(last_use, order, axis=1) >= 0)
                layers = layers.astype(np.int32)
                add(PREFILL, layers * trace.experts + order[layers, places], layers, 1)
                last_use[:] = -1
        decode_start = position
        if decode:
            routes, ends = _decode_steps(request, np.concatenate(decode))
            add(DECODE, *_lookups(np.ascontiguousarray(routes), ends, trace.experts), len(ends))
            decode_tokens += rows - request.prefill_rows
        parts.append(RequestSpan(start, decode_start, position, counts.ravel()))
    if not position:
        raise Rule.BAD_ROUTES.error(f"{trace.name} holds no routes: every row is unfilled")
    columns = np.concatenate(keys), np.concatenate(batches), np.concatenate(phases)
    return Stream(len(trace.layers), trace.experts, *columns, tuple(parts), decode_tokens)


def with_seeds(stream: Stream) -> Stream:
    """Insert a batch after each prefill that touches the prompt's experts, the most used last."""
    places, seeds = [], []
    for part in stream.parts:
        if part.decode_start < part.stop:
            order = np.argsort(part.prefill_counts, kind="stable")
            seeds.append(order[part.prefill_counts[order] > 0])
            places.append(np.full(len(seeds[-1]), part.decode_start))
    if not seeds:
        return stream
    at = np.concatenate(places)
    keys = np.insert(stream.keys, at, np.concatenate(seeds))
    batches, phases = np.insert(stream.batches, at, -1 - at), np.insert(stream.phases, at, SEED)
    return replace(stream, keys=keys, batches=batches, phases=phases, parts=())


def _pieces(request: TracedRequest, rows: int, chunk: int | None) -> Iterator[tuple[int, Ints, bool]]:
    """Yield (first row, routes, ends a chunk) for the first `rows` rows, split at prefill chunk ends."""
    row = 0
    for block in request.blocks():
        while len(block):
            if row == rows:
                return
            stop = rows
            if row < request.prefill_rows:
                stop = min(request.prefill_rows, row - row % chunk + chunk if chunk else rows)
            piece, block = block[: stop - row], block[stop - row :]
            yield row, piece, row + len(piece) == stop
            row += len(piece)


def _decode_steps(request: TracedRequest, decode: Ints) -> tuple[Ints, Ints]:
    """Return the decode rows with the rejected drafts inserted, and the row at which each step ends."""
    if request.steps is None:
        return decode, np.arange(1, len(decode) + 1)
    steps = request.steps()
    count = int(np.searchsorted(np.cumsum(steps.accepted), len(decode))) + 1
    ends, rejected = np.minimum(np.cumsum(steps.accepted[:count]), len(decode)), steps.rejected[:count]
    routes = np.insert(decode, np.repeat(ends, rejected), steps.rejected_routes[: rejected.sum()], axis=0)
    return routes, ends + np.cumsum(rejected)


@compiled
def _update_last_use(routes: Ints, first_row: int, last_use: Ints) -> None:
    rows, layers, top_k = routes.shape
    for row in range(rows):
        for layer in range(layers):
            for slot in range(top_k):
                if routes[row, layer, slot] >= 0:
                    last_use[layer, routes[row, layer, slot]] = (first_row + row) * top_k + slot


@compiled
def _lookups(routes: Ints, ends: Ints, experts: int) -> tuple[Ints, Ints]:
    _, layers, top_k = routes.shape
    room = min(routes.size, len(ends) * layers * experts)
    keys, batches = np.empty(room, np.int32), np.empty(room, np.int32)
    last_use = np.zeros(experts, np.int64)
    count = start = 0
    for step, end in enumerate(ends):
        for layer in range(layers):
            for row in range(start, end):
                for slot in range(top_k):
                    if routes[row, layer, slot] >= 0:
                        last_use[routes[row, layer, slot]] = row * top_k + slot
            for row in range(start, end):
                for slot in range(top_k):
                    expert = routes[row, layer, slot]
                    if expert >= 0 and last_use[expert] == row * top_k + slot:
                        keys[count] = layer * experts + expert
                        batches[count] = step * layers + layer
                        count += 1
        start = end
    return keys[:count], batches[:count]
