"""Size an expert cache: hit-rate curves, the hit rate of a budget, and the budget for a hit rate."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from launchspec.base.rules import Rule
from launchspec.trace.cache_lookups import DECODE, PREFILL, build_stream, sample
from launchspec.trace.cache_policies import POLICIES, CachePolicy, HitCounts, Static
from launchspec.trace.cache_split import Splitter
from launchspec.trace.model import Ints, Trace, TracedRequest

# The budgets of a curve, in percent of all experts, and the size of its knapsack table.
_CURVE_PERCENTS = (1, 2, 3, 4, 6, 8, 10, 12.5, 15, 20, 25, 30, 35, 40, 50, 60, 70, 80, 90, 100)
_CURVE_CELLS = 1 << 21
# Repeated rows past both limits get a note. Neighbouring tokens seldom agree in every layer of a real model.
_MIN_REPEATED_ROWS, _MIN_REPEATED_SHARE = 8, 0.1

Point = dict[str, Any]


class Sizing:
    """Cache simulations of one trace. Sizes are in bytes if an expert's size is known, else in experts."""

    def __init__(
        self, trace: Trace, max_lookups: int, expert_bytes: int | None = None, bandwidth: float | None = None
    ) -> None:
        if expert_bytes:
            trace = replace(trace, expert_bytes=(expert_bytes,) * len(trace.layers))
        if bandwidth and not trace.expert_bytes:
            raise Rule.BAD_ROUTES.error(
                "the trace does not say how large an expert is", hint="pass --expert-bytes"
            )
        self.trace, self.bandwidth = trace, bandwidth
        self.in_bytes = trace.expert_bytes is not None
        self.layer_sizes = np.array(trace.expert_bytes or [1] * len(trace.layers), np.int64)
        self.total = int(self.layer_sizes.sum()) * trace.experts
        replayed = sample(trace, max_lookups)
        self.stream = build_stream(trace, replayed)
        self.lookups = np.bincount(self.stream.phases, minlength=2)
        self._phase = DECODE if self.lookups[DECODE] else PREFILL  # the phase that sizes are chosen for
        self.notes = [*trace.notes, *_notes_on_rows(trace, replayed)]
        if self._phase == PREFILL:
            self.notes.append("The trace has no decode rows, so sizes are chosen for prefill.")
        if sum(rows for _, rows in replayed) < sum(request.rows for request in trace.requests):
            self.notes.append(
                f"The caches replay a sample: {len(replayed):,} of {len(trace.requests):,} requests, "
                f"{self.stream.decode_tokens:,} decode tokens. Raise --max-lookups for more."
            )

    def _common_fields(self) -> dict[str, Any]:
        return {
            "format": 1,
            "trace": self.trace.name,
            "model": self.trace.model,
            "unit": "bytes" if self.in_bytes else "experts",
            "moe_layers": list(self.trace.layers),
            "experts": self.trace.experts,
            "total_size": self.total,
            "widest_step_size": int(self.stream.widest_steps @ self.layer_sizes),
            "lookups": int(self.lookups.sum()),
            "decode_lookups": int(self.lookups[DECODE]),
            "decode_tokens": self.stream.decode_tokens,
            "bandwidth": self.bandwidth,
            "notes": self.notes,
        }

    def curves(self, names: list[str], every_size: bool = False) -> dict[str, Any]:
        """Return each policy's hit rates at ascending budgets: shared, best split, and for each layer."""
        smallest = int(self.layer_sizes.min())
        shares = (Fraction(percent) / 100 for percent in _CURVE_PERCENTS)
        budgets = np.unique([max(smallest, int(self.total * share)) for share in shares])
        lookups = [(self.stream.phases[at] == self._phase).sum() for at in self.stream.by_layer]
        curves = {}
        for name in names:
            policy = self._policy(name)
            shared, layer_hits = policy.shared(budgets), policy.per_layer.hits[self._phase]
            splitter = Splitter(layer_hits, self.layer_sizes, policy.floors, self.total, _CURVE_CELLS)
            splits = [splitter.within(self._slot_budget(policy, size)) for size in budgets.tolist()]
            curves[name] = {
                "shared": [self._shared_point(shared, at, int(size)) for at, size in enumerate(budgets)],
                "split": [self._split_point(policy, slots) for slots in splits],
                "layers": (layer_hits / np.maximum(lookups, 1)[:, None]).tolist(),
            }
            if every_size and policy.one_pass:
                curves[name]["every_size"] = self._every_size(policy)
        return {**self._common_fields(), "budgets": budgets.tolist(), "curves": curves}

    def for_budget(self, name: str, budget: int) -> dict[str, Any]:
        policy = self._policy(name)
        splitter = Splitter(policy.per_layer.hits[self._phase], self.layer_sizes, policy.floors, budget)
        return self._answer(name, policy, budget, splitter.within(self._slot_budget(policy, budget)))

    def for_target(self, name: str, rate: Fraction) -> dict[str, Any]:
        policy = self._policy(name)
        needed = math.ceil(rate * int(self.lookups[self._phase]))

        def hits(budget: int) -> int:
            return int(policy.shared(np.array([budget])).hits[self._phase, 0])

        if (most := hits(self.total)) < needed:
            ceiling = math.floor(most / self.lookups[self._phase] * 10000) / 100
            raise Rule.BAD_ROUTES.error(
                f"no cache reaches {float(rate) * 100:g}% on this trace: with every expert resident, "
                f"first loads still leave {ceiling:g}%",
                hint="lower --target, or capture more tokens",
            )
        unit = max(int(np.gcd.reduce(self.layer_sizes)), self.total >> 20)
        units = bisect_left(range(-(-self.total // unit)), needed, key=lambda count: hits(count * unit))
        splitter = Splitter(policy.per_layer.hits[self._phase], self.layer_sizes, policy.floors, self.total)
        return {**self._answer(name, policy, units * unit, splitter.reaching(needed)), "target": float(rate)}

    def _every_size(self, policy: CachePolicy) -> dict[str, Any]:
        """Return the hits of a shared cache of 0, 1, 2, ... experts of the mean size."""
        count = len(policy.sizes)
        step = -(-self.total // count)
        hits = policy.shared(np.arange(count + 1) * step).hits
        return {"step": step, "hits": hits.sum(axis=0).tolist(), "decode_hits": hits[DECODE].tolist()}

    def _policy(self, name: str) -> CachePolicy:
        if name == "static" and len(self.stream.parts) == 1:
            self.notes.append(
                "With one prompt, the static hot set is chosen on one half of it and scored on the other, "
                "which flatters it."
            )
        return POLICIES[name](self.stream, self.layer_sizes)

    def _slot_budget(self, policy: CachePolicy, budget: int) -> int:
        return budget if budget >= self.total else budget - policy.buffer

    def _answer(self, name: str, policy: CachePolicy, budget: int, slots: Ints | None) -> dict[str, Any]:
        split = self._split_point(policy, slots)
        if split and isinstance(policy, Static):
            hottest = zip(policy.hottest(), split["slots"], strict=True)
            split["pinned"] = [sorted(order[:count].tolist()) for order, count in hottest]
        # For comparison, the same memory split evenly among the layers.
        each = self._slot_budget(policy, split["size"] if split else 0) // int(self.layer_sizes.sum())
        even = np.full(len(self.layer_sizes), each) if split and each >= policy.floors.max() else None
        return {
            **self._common_fields(),
            "policy": name,
            **self._shared_point(policy.shared(np.array([budget])), 0, budget),
            "split": split,
            "even_split": self._split_point(policy, even),
            "smallest_split_size": int(policy.floors @ self.layer_sizes) + policy.buffer,
        }

    def _shared_point(self, outcome: HitCounts, column: int, size: int) -> Point:
        return self._point(size, outcome.hits[:, column], outcome.moved[:, column])

    def _split_point(self, policy: CachePolicy, slots: Ints | None) -> Point | None:
        if slots is None:
            return None
        hits, moved = (column[:, np.arange(len(slots)), slots].sum(axis=1) for column in policy.per_layer)
        size = min(self.total, int(slots @ self.layer_sizes) + policy.buffer)
        return {**self._point(size, hits, moved), "slots": slots.tolist()}

    def _point(self, size: int, hits: Ints, moved: Ints) -> Point:
        decodes = self._phase == DECODE
        per_token = int(moved[DECODE]) / self.stream.decode_tokens if decodes else None
        transfer_ms = 1000 * per_token / self.bandwidth if per_token is not None and self.bandwidth else None
        return {
            "size": size,
            "gib": size / (1 << 30) if self.in_bytes else None,
            "hits": int(hits.sum()),
            "decode_hits": int(hits[DECODE]),
            "hit_rate": int(hits.sum()) / int(self.lookups.sum()),
            "decode_hit_rate": int(hits[DECODE]) / int(self.lookups[DECODE]) if decodes else None,
            "moved": int(moved.sum()),
            "moved_per_token": per_token,
            "transfer_ms_per_token": transfer_ms,
        }


def _notes_on_rows(trace: Trace, requests: Sequence[tuple[TracedRequest, int]]) -> Iterator[str]:
    """Yield notes on unfilled and repeated rows. `requests` pairs each with its number of replayed rows."""
    rows = unfilled = repeated = 0
    for request, wanted in requests:
        last = np.full((1, len(trace.layers), trace.top_k), -1)
        for block in request.blocks():
            if not len(used := block[:wanted]):
                break
            empty = used[:, :, 0] < 0
            same = (used == np.concatenate([last, used[:-1]], dtype=used.dtype)).all(axis=(1, 2))
            rows, wanted, last = rows + len(used), wanted - len(used), used[-1:]
            unfilled += int(empty.sum())
            repeated += int((same & ~empty.all(axis=1)).sum())
    if unfilled:
        yield (
            f"{unfilled:,} of {rows * len(trace.layers):,} (token, layer) cells are unfilled, as with zeros, "
            "and are not counted."
        )
    if repeated >= _MIN_REPEATED_ROWS and repeated > _MIN_REPEATED_SHARE * rows:
        yield (
            f"{repeated:,} of {rows:,} rows repeat the one before, so the hit rates are likely too high. "
            "Check that the engine returned real routes."
        )
