import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchspec.trace.cache_split import Splitter

pytestmark = pytest.mark.slow

layer = st.tuples(st.lists(st.integers(0, 9), min_size=3, max_size=3), st.integers(1, 5), st.integers(0, 2))


def problem(layers):
    gains, sizes, floors = map(np.array, zip(*layers, strict=True))
    return np.cumsum(np.pad(gains, ((0, 0), (1, 0))), axis=1), sizes, floors


def worth(hits, sizes, slots):
    return int(hits[np.arange(len(hits)), slots].sum()), int(sizes @ slots)


@given(st.lists(layer, min_size=1, max_size=4), st.integers(0, 45))
def test_the_split_is_the_best_of_all_splits(layers, goal):
    hits, sizes, floors = problem(layers)
    every = [worth(hits, sizes, slots) for slots in itertools.product(*(range(floor, 4) for floor in floors))]
    slots = Splitter(hits, sizes, floors, goal).within(goal)
    best = max((one for one in every if one[1] <= goal), key=lambda one: (one[0], -one[1]), default=None)
    assert (None if slots is None else worth(hits, sizes, slots)) == best

    if enough := [size for earned, size in every if earned >= goal]:
        earned, size = worth(hits, sizes, Splitter(hits, sizes, floors, 10**6).reaching(goal))
        assert earned >= goal
        assert size == min(enough)


@given(st.lists(layer, min_size=1, max_size=4), st.integers(0, 45))
def test_a_coarse_table_still_keeps_to_the_budget_and_the_floors(layers, budget):
    hits, sizes, floors = problem(layers)
    slots = Splitter(hits, sizes, floors, budget, cells=12).within(budget)
    assert (slots is None) == (budget < sizes @ floors)
    assert slots is None or (sizes @ slots <= budget and (slots >= floors).all())


def test_a_late_jump_beats_the_greedy_choice():
    hits = np.array([[0, 0, 0, 100], [0, 10, 20, 30]])
    assert Splitter(hits, np.array([1, 1]), np.array([0, 0]), 3).within(3).tolist() == [3, 0]
