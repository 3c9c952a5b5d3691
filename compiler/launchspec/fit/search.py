"""Try each number of GPUs and each way to split the model, and on each the search for memory."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from launchspec.fit.sizes import FP8_CACHE, FP8_WEIGHTS, sizes_of, to_measure
from launchspec.preflight.dry_input import DryRunInput, Settings
from launchspec.preflight.flag_changes import advice
from launchspec.preflight.memory_search import (
    CONTEXT,
    FIXED_POOL,
    SEQUENCES,
    Attempt,
    Demand,
    attempt,
    lack,
    lacks_memory,
    leanest,
    make_room,
    settle,
    shorter_context,
)
from launchspec.preflight.outcome import Outcome
from launchspec.preflight.split_changes import EXPERTS, PIPELINE, TENSOR, splits_of
from launchspec.preflight.trials import Trials, in_parallel

MOST_GPUS = 16
REMOTE_CODE = "trust-remote-code"
MODELS_LIMIT = re.compile(r"is greater than the derived max_model_len \(\w+=(\d+)")

_ON_ONE_MACHINE = 8
_MOST_STARTS = 40  # for one split
_USUAL_CONTEXT = 8192
_BARELY = 2 * 2**30


class Goal(NamedTuple):
    """What the user wants the launch to hold. Without either figure, each plan holds as much as it can."""

    context: int | None
    requests: int | None
    needs_encoder: bool

    @property
    def is_given(self) -> bool:
        return bool(self.context or self.requests)

    @property
    def demand(self) -> Demand:
        return Demand(self.requests or 1, self.requests or 8, self.needs_encoder, is_promised=True)


class Candidate(NamedTuple):
    """Settings on a number of GPUs, and their outcome."""

    gpus: int
    settings: Settings
    outcome: Outcome
    meets_goal: bool
    lossy: tuple[str, ...] = ()  # the flags that were chosen though they change the answers
    lack: float | None = None  # the least bytes that each GPU lacks, if memory is what it lacks


def gpu_counts(most: int, goal: Goal) -> list[int]:
    """Return the powers of two and the limit itself, and for a goal each count that one machine may have."""
    every = range(1, min(most, _ON_ONE_MACHINE)) if goal.is_given else ()
    return sorted({most, *every, *(2**power for power in range(most.bit_length()))})


class Search:
    """The search for one model on one kind of card. The constructor makes the first dry starts."""

    def __init__(
        self, start: DryRunInput, goal: Goal, run: Callable[[DryRunInput], Outcome], jobs: int
    ) -> None:
        self._start, self._run, self._jobs = start, run, jobs
        self.goal = goal._replace(context=_USUAL_CONTEXT) if goal.requests and not goal.context else goal
        self._needed: Settings = {}
        self._first_starts()
        if re.search("trust.remote.code", self.first.reason):
            self._needed = {REMOTE_CODE: True}
            self._first_starts()
        if not goal.context and (limit := MODELS_LIMIT.search(self.first.reason)):
            self.goal = goal._replace(context=int(limit[1]))
            self._first_starts()

    def _first_starts(self) -> None:
        start = self._start.changed(self._for_goal())._replace(gpus=1)
        self.first, lean = in_parallel(self._run, [start, to_measure(start, self.goal.demand)], self._jobs)
        self._sizes = sizes_of(start, self.first, lean, self.goal.demand.requests if self.goal.context else 0)

    @property
    def lossy_choices(self) -> list[Settings]:
        """The settings that save memory and change the answers, the mildest first."""
        is_quantized = bool((self.first.backends or {}).get("quantization"))
        return [FP8_CACHE] if is_quantized else [FP8_CACHE, FP8_WEIGHTS, FP8_CACHE | FP8_WEIGHTS]

    def fewest(
        self, counts: Sequence[int], lossy: Sequence[Settings], any_settings: bool = False
    ) -> Candidate:
        """Return the first candidate that meets the goal, or else the best on the most GPUs."""
        failed = {}
        for gpus in counts:
            for index, extra in enumerate(({}, *lossy)):
                if gpus == counts[-1] or self._sizes.splits_with_room(gpus, extra):
                    found = failed[index] = self.best(gpus, extra, any_settings)
                    if found.meets_goal or (found.outcome.verdict == "unknown" and not extra):
                        return found
                    if gpus > 1 and _is_refused(self.first) and found.outcome.reason == self.first.reason:
                        return found  # more GPUs do not mend it
        return min(failed.values(), key=lambda one: (one.lack is None, one.lack))

    def each(self, counts: Sequence[int], extra: Settings) -> list[Candidate]:
        """Return the best candidate on each number of GPUs that has room for the weights."""
        possible = [n for n in counts if n == counts[-1] or self._sizes.splits_with_room(n, extra)]
        return in_parallel(lambda gpus: self.best(gpus, extra), possible, self._jobs)

    def with_lossy_choice(self, best: Candidate, fewer: Sequence[int], extra: Settings) -> list[Candidate]:
        """Try a lossy choice on `fewer` GPUs, or else add it to the settings of `best`."""
        if not self._sizes.splits_with_room(best.gpus, extra):
            return []
        # It is only an alternative, so a count that would just barely do is not worth its dry starts.
        roomy = self._sizes._replace(card=self._sizes.card - _BARELY * best.meets_goal)
        if gpus := next((n for n in fewer if roomy.splits_with_room(n, extra)), None):
            found = self.best(gpus, extra, any_settings=True)
            if found.meets_goal or gpus == best.gpus:
                return [found] * found.meets_goal
        # A fixed pool would not grow into the room that smaller weights leave.
        kept = {k: v for k, v in best.settings.items() if k != FIXED_POOL or extra == FP8_CACHE}
        found = self._with_smaller_pool(best._replace(settings={**kept, **extra}, lossy=tuple(extra)))
        return [found] * found.meets_goal

    def without_stages(self, best: Candidate, counts: Sequence[int]) -> list[Candidate]:
        """Try the next number of GPUs that needs no pipeline stages, as rented machines have."""
        whole = (n for n in counts if n > best.gpus and (n, 1) in self._sizes.splits_with_room(n, {}))
        gpus = next(whole, None) if PIPELINE in best.settings else None
        if gpus is None:
            return []
        found = self._with_smaller_pool(
            best._replace(gpus=gpus, settings={TENSOR: gpus, **self._for_goal()}, lossy=())
        )
        return [found] * found.meets_goal

    def with_fewer_requests(self, best: Candidate) -> list[Candidate]:
        return [one for one in [self._with_smaller_pool(best)] if one.outcome.passes]

    def _with_smaller_pool(self, candidate: Candidate) -> Candidate:
        found = attempt(self._trials(candidate.gpus, candidate.settings), {})
        settings, meets_goal = {**candidate.settings, **found.settings}, found.meets(self.goal.demand)
        return candidate._replace(settings=settings, outcome=found.outcome, meets_goal=meets_goal)

    def best(self, gpus: int, extra: Settings, any_settings: bool = False) -> Candidate:
        """Find the plainest settings on these GPUs. `any_settings` asks only whether there are some."""
        settings, trials = self._split(gpus, extra)
        demand = self.goal.demand._replace(is_promised=not any_settings)
        found = settle(trials, {}, demand)
        # Otherwise the weights alone are too large, or memory is not the trouble.
        may_shrink = found.outcome.activations is not None or self._sizes.splits_with_room(gpus, extra)
        has_hope = found.outcome.passes or (lacks_memory(found.outcome) and may_shrink)
        if has_hope and not found.meets(demand):
            found = self._with_savings(trials, demand)
        lacking = lack(trials, found.outcome, demand)
        if lacking is not None and lacking <= 0:
            lacking = 0 if lacks_memory(found.outcome) or found.outcome.passes else None
        settings = {**settings, **found.settings}
        return Candidate(gpus, settings, found.outcome, found.meets(demand), tuple(extra), lacking)

    def _with_savings(self, trials: Trials, demand: Demand) -> Attempt:
        if not demand.is_promised:
            return settle(trials, leanest(trials, demand).settings, demand)
        if self.goal.is_given:
            return make_room(trials, demand)
        plain = shorter_context(trials, demand, False, _USUAL_CONTEXT)
        return plain or shorter_context(trials, demand, True) or make_room(trials, demand)

    def _for_goal(self) -> Settings:
        return {**self._needed, **({CONTEXT: self.goal.context} if self.goal.context else {})}

    def _split(self, gpus: int, extra: Settings) -> tuple[Settings, Trials]:
        """Return the first split that vLLM accepts, with what it advises, or else the first of all."""
        refused = []
        for split in self._splits(gpus, extra):
            settings: Settings = {**split, **self._for_goal(), **extra}
            if (requests := self.goal.demand.requests) > (self.first.limits.get(SEQUENCES) or requests):
                settings = {**settings, SEQUENCES: requests}
            trials = self._trials(gpus, settings)
            for advised in advice(trials.failure.reason) if _is_refused(trials.failure) else ():
                if not _is_refused((mended := self._trials(gpus, {**settings, **advised})).failure):
                    settings, trials = {**settings, **advised}, mended
                    break
            if not _is_refused(trials.failure):
                return settings, trials
            refused.append((settings, trials))
        return refused[0]

    def _splits(self, gpus: int, extra: Settings) -> Iterator[Settings]:
        has_experts = not self.first.backends or self.first.backends["moe"]
        for split in self._sizes.splits_with_room(gpus, extra) or splits_of(gpus, self._sizes.heads):
            sizes = {flag: size for flag, size in zip((TENSOR, PIPELINE), split, strict=True) if size > 1}
            yield sizes
            if TENSOR in sizes and has_experts:
                yield {**sizes, EXPERTS: True}

    def _trials(self, gpus: int, settings: Settings) -> Trials:
        start = self._start.changed(settings)._replace(gpus=gpus)
        return Trials(start, self._run(start), self._run, _MOST_STARTS, self._jobs)


def _is_refused(outcome: Outcome) -> bool:
    """Check for a refusal that more memory would not mend."""
    return outcome.verdict == "refused" and not lacks_memory(outcome)
