"""Rule out the numbers of GPUs and the splits that cannot hold a goal, so that they cost no dry start."""

from __future__ import annotations

from typing import NamedTuple

from launchspec.preflight.dry_input import DryRunInput, Settings
from launchspec.preflight.memory_search import (
    EAGER,
    FIXED_POOL,
    NO_ENCODER,
    OUTSIDE_THE_SHARE,
    SEQUENCES,
    TOKENS,
    Demand,
    request_bytes,
)
from launchspec.preflight.outcome import Outcome
from launchspec.preflight.split_changes import splits_of

FP8_CACHE, FP8_WEIGHTS = {"kv-cache-dtype": "fp8"}, {"quantization": "fp8"}
_ANY_MODEL_FITS = 2**43


class Sizes(NamedTuple):
    """The least bytes that a goal takes on one GPU of any size. Those that are unknown are 0."""

    weights: float
    cache: float
    heads: tuple[int, int] | None
    card: int

    def splits_with_room(self, gpus: int, lossy: Settings) -> list[tuple[int, int]]:
        weights = self.weights / (2 if FP8_WEIGHTS.keys() <= lossy.keys() else 1)
        cache = self.cache / (2 if FP8_CACHE.keys() <= lossy.keys() else 1)
        # Ranks beyond the cache's heads hold copies of it, as all do for a latent model.
        shards = max(1, self.heads[1]) if self.heads else gpus
        return [
            (tensor, stages)
            for tensor, stages in splits_of(gpus, self.heads)
            if weights / gpus + cache / stages / min(tensor, shards) <= self.card - 2 * OUTSIDE_THE_SHARE
        ]


def to_measure(start: DryRunInput, demand: Demand) -> DryRunInput:
    """Return the start with every saving, on a GPU that is large enough for any model."""
    assert start.card
    lean = {SEQUENCES: 1, TOKENS: 512, EAGER: True, FIXED_POOL: start.card.memory_bytes}
    lean |= {} if demand.needs_encoder else {NO_ENCODER: True}
    huge = start.card._replace(memory_bytes=_ANY_MODEL_FITS)
    return start.changed(lean)._replace(card=huge, stops_at_pool=True)


def sizes_of(start: DryRunInput, plain: Outcome, lean: Outcome, requests: int) -> Sizes:
    """`lean` is the outcome of `to_measure`, which a model may refuse."""
    assert start.card
    weights, cache = lean.weights or plain.weights or 0, (request_bytes(lean) or 0) * requests
    return Sizes(weights, cache, lean.heads or plain.heads, start.card.memory_bytes)
