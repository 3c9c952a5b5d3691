"""Search for another split of a model over GPUs with which a launch passes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice

from launchspec.preflight.dry_input import Settings
from launchspec.preflight.memory_search import attempt
from launchspec.preflight.trials import Suggestion, Trials

TENSOR, PIPELINE, EXPERTS = "tensor-parallel-size", "pipeline-parallel-size", "enable-expert-parallel"
_MOST_SPLITS = 5


def splits_of(gpus: int, heads: tuple[int, int] | None) -> list[tuple[int, int]]:
    """Return the tensor and pipeline sizes that use these GPUs, with the most tensor parallelism first."""
    common = math.gcd(gpus, heads[0] if heads else 0)
    cached = max(1, heads[1]) if heads else 1
    sizes = (
        size for size in range(common, 0, -1) if not (common % size or (size % cached and cached % size))
    )
    return [(size, gpus // size) for size in sizes]


def more_gpus(trials: Trials) -> Suggestion | None:
    serve = trials.start.serve
    others = (serve.number(PIPELINE) or 1) * (serve.number("data-parallel-size") or 1)
    for size in (size for size in (2, 4, 8) if size > (serve.number(TENSOR) or 1)):
        if (found := attempt(trials.on_any_machine(), {TENSOR: size})).outcome.passes:
            return Suggestion(found.settings, size * others)
    return None


def other_split(trials: Trials) -> Suggestion | None:
    unchanged = 0
    for settings in islice(_splits(trials), _MOST_SPLITS):
        if (outcome := trials.whole(settings)).passes:
            return Suggestion(settings)
        unchanged += TENSOR in settings and outcome.reason == trials.failure.reason
        if unchanged == 2:
            break  # the failure is not one of the split
    return None


def _splits(trials: Trials) -> Iterator[Settings]:
    """Yield other ways to split the model over the same GPUs, and then over another number of them."""
    serve = trials.start.serve
    tensor = serve.number(TENSOR) or 1
    gpus = tensor * (serve.number(PIPELINE) or 1)
    if gpus == 1:
        return
    if tensor > 1 and not serve.is_on(EXPERTS):
        yield {EXPERTS: True}
    same = [split for split in splits_of(gpus, trials.failure.heads) if split[0] != tensor]
    yield from ({TENSOR: size, PIPELINE: stages} for size, stages in same[:2])
    fewer = [size for size in (8, 4, 2, 1) if size < tensor]
    yield from ({TENSOR: size} for size in (*fewer[:1], tensor * 2))
