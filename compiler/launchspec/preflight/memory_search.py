"""Search for the plainest settings that make room for a launch's requests on its own GPUs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import call
from typing import Any, NamedTuple

from launchspec.preflight.dry_input import Settings
from launchspec.preflight.outcome import Outcome
from launchspec.preflight.trials import Trials, in_parallel

CONTEXT, SEQUENCES, TOKENS = "max-model-len", "max-num-seqs", "max-num-batched-tokens"
UTILIZATION, FIXED_POOL = "gpu-memory-utilization", "kv-cache-memory-bytes"
GRAPHS, NO_ENCODER, EAGER = "max-cudagraph-capture-size", "language-model-only", "enforce-eager"

_GIB, _POOL_STEP = 2**30, 2**24
OUTSIDE_THE_SHARE = 0.7 * _GIB  # the CUDA context, and the least that a full batch adds
_ROUNDING = _GIB / 10  # of the figures in a message
_LEAST_PROMISED = 0.925  # the share of the largest pool in the range
_SHORTEST_CONTEXT = 256
_SHORTFALL = re.compile(r"([\d.]+) GiB, and there is room for ([\d.]+) GiB")
_ONE_REQUEST = re.compile(r"([\d.]+) GiB KV cache is needed")
_POOL_IS_TOO_LARGE = re.compile(
    r"the weights(,| and) the KV pool|gpu-memory-utilization asks|less than desired GPU memory"
)
_LACKS_MEMORY = re.compile(r"(?<!shared )(?<!tensor )\bmemory\b|Mamba cache blocks", re.IGNORECASE)


class Demand(NamedTuple):
    """What a launch must hold, and what it may give up for that."""

    requests: int = 1  # of the full context, at once
    sequences: int = 8  # the least for max-num-seqs
    needs_encoder: bool = True
    is_promised: bool = False  # its tokens are stated, so they must be close to the real ones


class Attempt(NamedTuple):
    """Settings that were tried, and their outcome."""

    settings: Settings
    outcome: Outcome

    def meets(self, demand: Demand) -> bool:
        held = self.outcome.requests
        return self.outcome.passes and (held is None or held >= demand.requests)


def lacks_memory(failure: Outcome) -> bool:
    return failure.stage == "memory" or bool(_LACKS_MEMORY.search(failure.reason))


def pool_is_too_large(failure: Outcome) -> bool:
    return bool(_POOL_IS_TOO_LARGE.search(failure.reason))


def shortfall(failure: Outcome) -> float:
    """Return the bytes by which a GPU's memory was exceeded, or 0 if that is not the failure."""
    found = _SHORTFALL.search(failure.reason)
    return (float(found[1]) - float(found[2])) * _GIB if found else 0


def request_bytes(outcome: Outcome) -> float | None:
    """Return the KV cache that one request of the full context takes on each GPU, if vLLM said."""
    if needed := _ONE_REQUEST.search(outcome.reason):
        return float(needed[1]) * _GIB
    pool, held = outcome.pool, outcome.concurrency
    return pool[1] / held[1] if pool and held and held[1] else None


def lack(trials: Trials, outcome: Outcome, demand: Demand) -> float | None:
    """Return the bytes that each GPU lacks, negative if it has room, or None if the outcome does not tell."""
    if outcome.pool and (each := request_bytes(outcome)):
        return each * demand.requests - _largest_pool(trials, outcome, demand)
    return shortfall(outcome) if lacks_memory(outcome) else None


def _largest_pool(trials: Trials, outcome: Outcome, demand: Demand) -> int:
    """Return the largest pool in the outcome's range that leaves everything else its pessimistic room."""
    low, high = outcome.pool or (0, 0)
    if not (outcome.footprint and trials.start.card) or outcome.verdict == "refused":
        return int(low - shortfall(outcome))
    free = trials.start.card.memory_bytes - outcome.footprint.most - _ROUNDING
    # vLLM sets memory aside for its first compile, which is free again before a fixed pool is allocated.
    size = int(min(high if demand.is_promised else low, low + free)) // _POOL_STEP * _POOL_STEP
    return max(size, low) if outcome.passes else size


def _may_meet(trials: Trials, found: Attempt, demand: Demand) -> bool:
    """Check that an attempt meets the demand, or should once its pool has another size."""
    outcome = found.outcome
    if found.meets(demand) or (pool_is_too_large(outcome) and not request_bytes(outcome)):
        return True
    is_about_the_pool = outcome.passes or (outcome.verdict == "tight" and lacks_memory(outcome))
    has_places = (outcome.limits.get(SEQUENCES) or demand.requests) >= demand.requests
    return is_about_the_pool and has_places and (lack(trials, outcome, demand) or 0) < 0


def attempt(trials: Trials, settings: Settings) -> Attempt:
    """Try the settings. If the pool leaves no room for a batch, take what is lacking from the pool."""
    outcome, card = trials.whole(settings), trials.start.card
    fixed, share, cut = outcome.limits.get(FIXED_POOL), outcome.limits.get(UTILIZATION), 0.0
    if card and share is None and UTILIZATION in outcome.limits:
        share = 1 - OUTSIDE_THE_SHARE / card.memory_bytes  # the release's default is all that is free
    for number in range(4):
        if not (card and (fixed or share) and pool_is_too_large(outcome)):
            break
        step = _ROUNDING if fixed else card.memory_bytes / 100
        cut += max(shortfall(outcome) + _ROUNDING, step * 2**number)
        percent = math.floor(round(100 * ((share or 0) - cut / card.memory_bytes), 6))
        size = int(fixed - cut) // _POOL_STEP * _POOL_STEP if fixed else percent / 100
        if size <= 0:
            break
        settings = {**settings, FIXED_POOL if fixed else UTILIZATION: size}
        outcome = trials.whole(settings)
    return Attempt(settings, outcome)


def settle(trials: Trials, settings: Settings, demand: Demand) -> Attempt:
    """Size the pool for these settings: by a share of the card if that serves, and else in bytes."""
    first = _probe(trials, [settings])
    if not _may_meet(trials, first, demand):
        return first
    if _is_sure_enough(first.outcome, demand):
        found = attempt(trials, settings)
        if found.meets(demand) and _is_sure_enough(found.outcome, demand):
            return found
    unshared = {flag: value for flag, value in settings.items() if flag != UTILIZATION}
    sizes = [_largest_pool(trials, first.outcome, demand)]
    sizes += first.outcome.pool[:1] if first.outcome.pool and first.meets(demand) else ()
    fixed = (attempt(trials, {**unshared, FIXED_POOL: size}) for size in sizes if size > 0)
    return next((one for one in fixed if one.meets(demand)), None) or attempt(trials, settings)


def _is_sure_enough(outcome: Outcome, demand: Demand) -> bool:
    pool = outcome.pool
    return not (demand.is_promised and outcome.tokens and pool) or pool[0] >= _LEAST_PROMISED * pool[1]


def leanest(trials: Trials, demand: Demand) -> Attempt:
    """Try every saving at once. If that cannot meet the demand, nothing can."""
    return _probe(trials, _usable_savings(trials, demand))


def make_room(trials: Trials, demand: Demand) -> Attempt:
    """Return the attempt that meets the demand with the mildest savings, or else the leanest one."""
    # The mildest saving is often enough, and is tried meanwhile.
    mildest = list(_savings(trials, demand))[:1]
    steps: list[Callable[[], Any]] = [
        partial(_usable_savings, trials, demand),
        partial(_probe, trials, mildest),
    ]
    savings, first = in_parallel(call, steps, trials.jobs)
    if not _may_meet(trials, with_all := _probe(trials, savings), demand):
        return with_all

    def suffice(some: Sequence[Settings]) -> bool:
        return _may_meet(trials, _probe(trials, some), demand)

    def each_suffices(lists: Sequence[Sequence[Settings]]) -> list[bool]:
        return in_parallel(suffice, lists, trials.jobs)

    # Find how far down the list is far enough, with as many tries at once as there are jobs.
    is_enough = savings[:1] == mildest and _may_meet(trials, first, demand)
    too_few, enough = (0, 1) if is_enough else (int(savings[:1] == mildest), len(savings))
    while (gap := enough - too_few) > 1:
        parts = min(gap, trials.jobs + 1)
        counts = [too_few + gap * part // parts for part in range(1, parts)]
        results = dict(zip(counts, each_suffices([savings[:n] for n in counts]), strict=True))
        enough = min((n for n in counts if results[n]), default=enough)
        too_few = max((n for n in counts if n < enough), default=too_few)
    # The last of those may make earlier ones needless.
    kept = savings[:enough]
    others = [[other for other in kept if other is not one] for one in kept[:-1]]
    needless = [one for one, passes in zip(kept, each_suffices(others), strict=False) if passes]
    if trials.jobs > 1:
        # The loop below may need both of these outcomes, and would wait for them in turn.
        each_suffices([[one for one in kept if one not in needless[first:]] for first in (0, 1)])
    for dropped in needless, *([one] for one in reversed(needless)):
        if suffice(fewer := [one for one in kept if one not in dropped]):
            kept = fewer
    found = settle(trials, _merged(kept), demand)
    return found if found.meets(demand) else settle(trials, with_all.settings, demand)


def shorter_context(trials: Trials, demand: Demand, with_savings: bool, least: int = 1) -> Attempt | None:
    """Find the longest context that fits, with the launch's settings or with every saving but eager mode."""
    savings = [one for one in _usable_savings(trials, demand) if EAGER not in one] if with_savings else []
    settings = _merged(savings)
    estimate = re.search(r"estimated maximum model length is (\d+)", trials.failure.reason)
    # With -1, vLLM computes the longest.
    probed = (trials.whole if demand.is_promised else trials.probe)({**settings, CONTEXT: -1})
    longest: float = probed.context or (int(estimate[1]) if estimate else 0)
    if demand.is_promised and probed.pool and probed.pool[0] > 0:
        growth = 0.99 * _largest_pool(trials, probed, demand) / probed.pool[0]
        longest = min(longest * max(1, growth), trials.failure.limits.get(CONTEXT) or longest)
    # Buffers grow with the context, and some are allocated after the pool, so that length may still fail.
    lengths = (int(longest * share) // _SHORTEST_CONTEXT * _SHORTEST_CONTEXT for share in (1, 0.97, 0.8, 0.5))
    attempts = (
        settle(trials, {CONTEXT: length, **settings}, demand) for length in lengths if length >= least
    )
    return next((one for one in attempts if one.outcome.passes), None)


def _probe(trials: Trials, savings: Sequence[Settings]) -> Attempt:
    settings = _merged(savings)
    return Attempt(settings, trials.whole(settings))


def _merged(savings: Sequence[Settings]) -> Settings:
    settings = {flag: value for saving in savings for flag, value in saving.items()}
    return {
        flag: value for flag, value in sorted(settings.items()) if not (flag == GRAPHS and EAGER in settings)
    }


def _usable_savings(trials: Trials, demand: Demand) -> list[Settings]:
    """Leave out the small batches that a model refuses, such as one that an image does not fit in."""
    savings = list(_savings(trials, demand))
    for smallest in reversed([one for one in savings if TOKENS in one]):
        failure = trials.whole(_merged(savings))
        if failure.verdict != "refused" or lacks_memory(failure):
            break
        savings.remove(smallest)
    return savings


def _savings(trials: Trials, demand: Demand) -> Iterator[Settings]:
    """Yield the settings that free memory and leave the answers alone, those that cost least first."""
    limits, card = trials.failure.limits, trials.start.card
    sequences = max(demand.requests, demand.sequences)

    def lower(flag: str, value: int) -> Iterator[Settings]:
        yield from [{flag: value}] if value < (limits.get(flag) or 0) else ()

    yield from lower(SEQUENCES, max(64, sequences))
    yield from lower(TOKENS, max(2048, sequences))
    share = card and min(98, math.floor(100 - 100 * OUTSIDE_THE_SHARE / card.memory_bytes)) / 100
    if share and share > (limits.get(UTILIZATION) or 1) and not limits.get(FIXED_POOL):
        yield {UTILIZATION: share}
    yield from lower(GRAPHS, max(8, sequences))
    yield from lower(SEQUENCES, sequences) if sequences < 64 else ()
    if limits.get(NO_ENCODER) is False and not demand.needs_encoder:
        yield {NO_ENCODER: True}
    yield from lower(TOKENS, max(512, sequences)) if sequences < 2048 else ()
    if limits.get(EAGER) is False:
        yield {EAGER: True}
