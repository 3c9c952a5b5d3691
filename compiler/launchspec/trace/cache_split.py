"""Find the best division of a memory budget among the layers' caches."""

import numpy as np

from launchspec.trace.model import Ints
from launchspec.trace.numba_jit import compiled

_MAX_CELLS = 1 << 25
"""The size of the knapsack table. Past it, memory is counted in coarser units, rounded up."""


class Splitter:
    """A knapsack that is solved once for every budget up to a limit.

    Hit curves are not concave, so giving each slot to the layer that gains most is not optimal.
    """

    def __init__(self, hits: Ints, sizes: Ints, floors: Ints, limit: int, cells: int = _MAX_CELLS) -> None:
        """Solve for `hits[layer, slots]`, the hits of each layer's cache, with at least `floors` slots."""
        self._sizes = sizes
        self.minimum = int(floors @ sizes)
        self._best_slots = np.maximum(hits.argmax(axis=1), floors)
        self._best_size = int(self._best_slots @ sizes)
        spare = max(0, min(limit, self._best_size) - self.minimum)
        self._unit = max(int(np.gcd.reduce(sizes)), -(-spare * len(sizes) // cells))
        extra = np.arange(hits.shape[1]) - floors[:, None]
        self._costs = np.where(extra < 0, -1, -(-extra * sizes[:, None] // self._unit))
        self._best, self._choices = _knapsack(np.ascontiguousarray(hits), self._costs, spare // self._unit)

    def within(self, budget: int) -> Ints | None:
        """Return each layer's slots for the most hits within `budget`, in the least memory."""
        if budget < self.minimum:
            return None
        if budget >= self._best_size:
            return np.asarray(self._best_slots)
        units = min((budget - self.minimum) // self._unit, len(self._best) - 1)
        return self.reaching(int(self._best[units]))

    def reaching(self, hits: int) -> Ints:
        """Return each layer's slots for `hits` in the least memory, or else for the most hits possible."""
        units = int(np.searchsorted(self._best, hits))
        if units == len(self._best):
            return np.asarray(self._best_slots)
        slots = np.zeros(len(self._sizes), np.int64)
        for layer in reversed(range(len(slots))):
            slots[layer] = self._choices[layer, units]
            units -= self._costs[layer, slots[layer]]
        return slots


@compiled
def _knapsack(hits: Ints, costs: Ints, units: int) -> tuple[Ints, Ints]:
    best = np.zeros(units + 1, np.int64)
    choices = np.zeros((len(hits), units + 1), np.int16)
    for layer in range(len(hits)):
        before, best = best, np.full(units + 1, -1, np.int64)
        earned = -1
        for slots in range(hits.shape[1]):
            cost = costs[layer, slots]
            if not 0 <= cost <= units or hits[layer, slots] <= earned:
                continue
            earned = hits[layer, slots]
            totals, chosen = best[cost:], choices[layer, cost:]
            for index in range(len(totals)):
                better = before[index] + earned > totals[index]
                totals[index] = before[index] + earned if better else totals[index]
                chosen[index] = slots if better else chosen[index]
    return best, choices
