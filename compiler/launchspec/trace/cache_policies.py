"""The cache policies. Each computes hits and bytes moved, for one shared cache or for one in each layer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from launchspec.trace import cache_replay
from launchspec.trace.cache_lookups import DECODE, PREFILL, SEED, Stream, with_seeds
from launchspec.trace.model import Ints

_FOLDS = 5


class HitCounts(NamedTuple):
    """Hits and bytes moved. The first axis is the phase (prefill, decode), and the last the cache size."""

    hits: Ints
    moved: Ints


def _count_hits(keys: Ints, phases: Ints, depths: Ints, sizes: Ints, budgets: Ints) -> HitCounts:
    hits, kept = np.cumsum(cache_replay.tally(keys, phases, depths, sizes, budgets), axis=2)
    return HitCounts(hits[:SEED, :-1], kept[:SEED, -1:] - kept[:SEED, :-1])


class CachePolicy(ABC):
    one_pass = True
    """Whether one replay gives the results for every size of shared cache."""

    def __init__(self, stream: Stream, layer_sizes: Ints) -> None:
        self.stream = stream
        self.layer_sizes = layer_sizes
        self.sizes = np.repeat(layer_sizes, stream.experts)
        self._unit_sizes = np.ones(stream.experts, np.int64)

    @property
    def floors(self) -> Ints:
        """The fewest slots for each layer's cache. Misses load into it, so it must hold a whole step."""
        return self.stream.widest_steps

    @property
    def buffer(self) -> int:
        """Memory that the policy needs beside its slots."""
        return 0

    @abstractmethod
    def shared(self, budgets: Ints) -> HitCounts:
        """Simulate one cache for all layers, at each of the ascending budgets."""

    @abstractmethod
    def _layer_depths(self, layer: int, keys: Ints, positions: Ints) -> Ints:
        """Return the depths in slots of one layer's lookups, whose keys count from 0."""

    @cached_property
    def per_layer(self) -> HitCounts:
        """The hits of a cache in each layer. The axes are phase, layer, and slots from 0 to all experts."""
        slots = np.arange(self.stream.experts + 1)
        outcomes = []
        for layer, positions in enumerate(self.stream.by_layer):
            keys = self.stream.keys[positions] - np.int32(layer * self.stream.experts)
            depths = self._layer_depths(layer, keys, positions)
            outcomes.append(self._layer_hits(keys, positions, depths, slots))
        hits, moved = (np.stack(column, axis=1) for column in zip(*outcomes, strict=True))
        return HitCounts(hits, moved * self.layer_sizes[:, None])

    def _layer_hits(self, keys: Ints, positions: Ints, depths: Ints, slots: Ints) -> HitCounts:
        return _count_hits(keys, self.stream.phases[positions], depths, self._unit_sizes, slots)


class Lru(CachePolicy):
    @cached_property
    def depths(self) -> Ints:
        return cache_replay.lru_depths(self.stream.keys, self.stream.batches, self.sizes)

    def shared(self, budgets: Ints) -> HitCounts:
        return _count_hits(self.stream.keys, self.stream.phases, self.depths, self.sizes, budgets)

    def _layer_depths(self, layer: int, keys: Ints, positions: Ints) -> Ints:
        return cache_replay.lru_depths(keys, self.stream.batches[positions], self._unit_sizes)


class Seeded(Lru):
    """LRU, refilled after each prefill with the experts that the prompt used most."""

    def __init__(self, stream: Stream, layer_sizes: Ints) -> None:
        super().__init__(with_seeds(stream), layer_sizes)

    def shared(self, budgets: Ints) -> HitCounts:
        stream = self.stream
        outcome = super().shared(budgets)
        seeds = stream.phases == SEED
        outcome.moved[DECODE] += _seeded_bytes(
            stream.keys[seeds], stream.batches[seeds], self.depths[seeds], self.sizes, budgets
        )
        return outcome

    def _layer_hits(self, keys: Ints, positions: Ints, depths: Ints, slots: Ints) -> HitCounts:
        outcome = super()._layer_hits(keys, positions, depths, slots)
        seeds = self.stream.phases[positions] == SEED
        batches = self.stream.batches[positions[seeds]]
        outcome.moved[DECODE] += _seeded_bytes(keys[seeds], batches, depths[seeds], self._unit_sizes, slots)
        return outcome


def _seeded_bytes(keys: Ints, batches: Ints, depths: Ints, sizes: Ints, budgets: Ints) -> Ints:
    """Count the bytes that seeding loads: experts that are cached afterwards and were not before."""
    running = np.cumsum(sizes[keys])
    # Seed batches are numbered downwards, so their negatives are sorted.
    last = np.searchsorted(-batches, -batches, side="right") - 1
    after = running[last] - running + sizes[keys]
    phases = np.zeros(len(keys), np.int8)
    not_kept = _count_hits(keys, phases, np.maximum(after, depths), sizes, budgets).moved[0]
    left_out = _count_hits(keys, phases, after, sizes, budgets).moved[0]
    return np.asarray(not_kept - left_out)


class _ByPriority(CachePolicy):
    one_pass = False
    _priorities: Callable[[Ints, int], Ints]

    @cached_property
    def _shared_priorities(self) -> Ints:
        return self._priorities(self.stream.keys, len(self.sizes))

    def shared(self, budgets: Ints) -> HitCounts:
        keys, batches, phases = self.stream.keys, self.stream.batches, self.stream.phases
        outcomes = []
        for budget in budgets:
            hits = cache_replay.priority_hits(keys, batches, self._shared_priorities, self.sizes, budget)
            outcomes.append(_count_hits(keys, phases, 1 - hits, self.sizes, np.zeros(1, np.int64)))
        return HitCounts(*(np.concatenate(column, axis=1) for column in zip(*outcomes, strict=True)))

    def _layer_depths(self, layer: int, keys: Ints, positions: Ints) -> Ints:
        experts = self.stream.experts
        batches = self.stream.batches[positions]
        return cache_replay.priority_depths(keys, batches, self._priorities(keys, experts), experts)


class Lfu(_ByPriority):
    _priorities = staticmethod(cache_replay.frequency_priorities)


class Belady(_ByPriority):
    _priorities = staticmethod(cache_replay.next_use_priorities)


class Static(CachePolicy):
    """A fixed hot set. Each request is scored on a set chosen from the other folds' requests.

    An expert's first lookup is a miss, as with the other policies: it is copied to the GPU once.
    """

    @property
    def floors(self) -> Ints:
        return np.zeros(self.stream.layers, np.int64)

    @property
    def buffer(self) -> int:
        """Room for one layer's step. Misses are staged there, since they never enter the hot set."""
        return int((self.stream.widest_steps * self.layer_sizes).max())

    def shared(self, budgets: Ints) -> HitCounts:
        return _count_hits(self.stream.keys, self.stream.phases, self._shared_depths, self.sizes, budgets)

    def hottest(self) -> Ints:
        """Return each layer's experts, most used first, over the whole trace."""
        scores = self._fold_scores.sum(axis=0).reshape(self.stream.layers, -1)
        return np.argsort(-scores, axis=1, kind="stable")

    def _layer_depths(self, layer: int, keys: Ints, positions: Ints) -> Ints:
        experts = self.stream.experts
        scores = self._training_scores[:, layer * experts : (layer + 1) * experts]
        ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1) + 1
        return _miss_first_lookups(keys, ranks[self._folds[positions], keys])

    @cached_property
    def _shared_depths(self) -> Ints:
        order = np.argsort(-self._training_scores / self.sizes, axis=1, kind="stable")
        depths = np.empty_like(order)
        np.put_along_axis(depths, order, np.cumsum(self.sizes[order], axis=1), axis=1)
        # With every expert resident there is nothing to buffer.
        depths = np.minimum(depths + self.buffer, self.sizes.sum())
        return _miss_first_lookups(self.stream.keys, depths[self._folds, self.stream.keys])

    @cached_property
    def _folds(self) -> Ints:
        """Each lookup's fold. The requests take turns, and a single request is cut in half."""
        parts, lookups = self.stream.parts, len(self.stream.keys)
        folds = np.zeros(lookups, np.int8)
        for index, part in enumerate(parts):
            folds[part.start : part.stop] = index % _FOLDS
        if len(parts) <= 1:
            decode_start = parts[0].decode_start if parts else 0
            folds[(decode_start + lookups) // 2 :] = 1
        return folds

    @cached_property
    def _fold_scores(self) -> Ints:
        """Decode lookups of each key in each fold. Prefill lookups only break ties."""
        stream, keys = self.stream, len(self.sizes)
        bins = (self._folds.astype(np.int32) * 2 + stream.phases) * keys + stream.keys
        counts = np.bincount(bins, minlength=_FOLDS * 2 * keys).reshape(_FOLDS, 2, keys)
        return np.asarray(counts[:, DECODE] * (counts[:, PREFILL].sum(axis=0).max() + 1) + counts[:, PREFILL])

    @cached_property
    def _training_scores(self) -> Ints:
        return np.asarray(self._fold_scores.sum(axis=0) - self._fold_scores)


def _miss_first_lookups(keys: Ints, depths: Ints) -> Ints:
    first = np.full(keys.max(initial=0) + 1, len(keys))
    np.minimum.at(first, keys, np.arange(len(keys)))
    depths[first[first < len(keys)]] = cache_replay.NEVER
    return depths


POLICIES: dict[str, type[CachePolicy]] = {
    "lru": Lru,
    "lfu": Lfu,
    "static": Static,
    "seeded": Seeded,
    "belady": Belady,
}
