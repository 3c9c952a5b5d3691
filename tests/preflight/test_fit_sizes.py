"""The splits that `fit` tries, and the pool that it promises."""

import pytest

from launchspec.catalog.gpus import find_cards
from launchspec.fit.sizes import FP8_CACHE, Sizes
from launchspec.preflight.dry_input import DryRunInput
from launchspec.preflight.memory_search import Demand, settle
from launchspec.preflight.outcome import Footprint, Outcome
from launchspec.preflight.trials import Trials

GIB = 2**30
CARD = find_cards("L4")[0]


def test_a_split_needs_room_and_must_divide_the_heads():
    sizes = Sizes(60 * GIB, 60 * GIB, (48, 8), 45 * GIB)
    assert [sizes.splits_with_room(gpus, {}) for gpus in (2, 3, 6)] == [[], [(1, 3)], [(2, 3), (1, 6)]]
    assert sizes._replace(cache=50 * GIB).splits_with_room(2, FP8_CACHE) == [(2, 1), (1, 2)]


def test_a_latent_cache_is_split_only_by_stages():
    assert Sizes(20 * GIB, 60 * GIB, (16, 1), 45 * GIB).splits_with_room(4, {}) == [(2, 2), (1, 4)]


@pytest.mark.parametrize(
    ("low", "free", "fixed"), [(4, 3, 5.5), (4, 0.6, 4.5), (4, 0, 4), (20, 3, None)], ids=str
)
def test_a_wide_range_becomes_the_largest_fixed_pool_that_has_room(low, free, fixed):
    def run(start):
        size = start.serve.number("kv-cache-memory-bytes")
        pool = (size, size) if size else (low * GIB, int((low + 1.5) * GIB))
        footprint = Footprint(0, int(CARD.memory_bytes - free * GIB - 2**20 * (not free)), 0)
        return Outcome("ok", pool=pool, tokens=pool, by_context=((1, 1),), footprint=footprint)

    start = DryRunInput("0.25.0", CARD, 1, "model", {}, {}, {})
    found = settle(Trials(start, run(start), run, 9), {}, Demand(is_promised=True))
    assert found.settings.get("kv-cache-memory-bytes") == (fixed and pytest.approx(fixed * GIB, abs=2**24))
