"""The compiled replays against a slow, plain cache, libCacheSim, and a real engine."""

import csv
import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launchspec.trace.cache_lookups import DECODE, PREFILL, RequestSpan, Stream, build_stream
from launchspec.trace.cache_policies import POLICIES, Lru, Static
from launchspec.trace.read import read_trace

pytestmark = pytest.mark.slow

EXPERTS = 5
MIB = 2**20


def stream_of(requests, layers):
    """Each request is (prefill batches, decode batches), and a batch is (layer, experts)."""
    rows, parts, batch_ids = [], [], itertools.count()
    for request in requests:
        marks = [len(rows)]
        for phase, batches in enumerate(request):
            for (layer, experts), batch in zip(batches, batch_ids, strict=False):
                rows += [(layer * EXPERTS + expert, batch, phase) for expert in experts]
            marks.append(len(rows))
        counts = np.bincount([key for key, _, _ in rows[marks[0] : marks[1]]], minlength=layers * EXPERTS)
        parts.append(RequestSpan(*marks, counts))
    keys, batches, phases = np.array(rows, np.int32).T.copy()
    return Stream(layers, EXPERTS, keys, batches, phases.astype(np.int8), tuple(parts))


def plain_cache(policy, requests, sizes, budget, only_layer=None):
    """Hits and bytes moved in each phase, the obvious way."""

    def keyed(batches):
        return [[(layer, e) for e in experts] for layer, experts in batches if only_layer in (None, layer)]

    future = [key for request in requests for batches in request for batch in keyed(batches) for key in batch]
    cache, rank, seen, clock = set(), {}, Counter(), itertools.count()
    hits, moved = [0, 0], [0, 0]

    def shrink(batch):
        while sum(sizes[layer] for layer, _ in cache) > budget:
            cache.remove(min(cache, key=lambda key: (key in batch, rank[key])))

    for request in requests:
        for phase, batches in enumerate(request):
            if policy == "seeded" and phase == DECODE and batches:
                counts, before = Counter(key for batch in keyed(request[0]) for key in batch), set(cache)
                rank.update({key: next(clock) for key in sorted(counts, key=lambda key: (counts[key], key))})
                cache.update(counts)
                shrink(counts)
                moved[DECODE] += sum(sizes[layer] for layer, _ in cache - before)
            for batch in keyed(batches):
                for key in batch:
                    hits[phase] += key in cache
                    moved[phase] += sizes[key[0]] * (key not in cache)
                    seen[key] += 1
                    future.pop(0)
                    now = next(clock)
                    soon = (-(now + future.index(key)), 0) if key in future else (-np.inf, (-key[0], -key[1]))
                    rank[key] = {"lfu": (seen[key], now), "belady": soon}.get(policy, now)
                cache.update(batch)
                shrink(batch)
    return hits, moved


batch = st.tuples(st.integers(0, 1), st.lists(st.integers(0, EXPERTS - 1), min_size=1, unique=True))
request = st.tuples(st.lists(batch, max_size=4), st.lists(batch, min_size=1, max_size=25))
requests = st.lists(request, min_size=1, max_size=3)


@pytest.mark.parametrize("name", ["lru", "lfu", "seeded", "belady"])
@settings(max_examples=40)
@given(requests, st.lists(st.integers(1, 3), min_size=2, max_size=2))
def test_every_size_equals_a_plain_cache(name, requests, sizes):
    policy = POLICIES[name](stream_of(requests, 2), np.array(sizes))
    shared, layered = policy.shared(np.arange(sum(sizes) * EXPERTS + 1)), policy.per_layer
    for budget in range(shared.hits.shape[1]):
        found = shared.hits[:, budget].tolist(), shared.moved[:, budget].tolist()
        assert found == plain_cache(name, requests, sizes, budget)
    for layer, slots in itertools.product(range(2), range(EXPERTS + 1)):
        found = layered.hits[:, layer, slots].tolist(), layered.moved[:, layer, slots].tolist()
        assert found == plain_cache(name, requests, sizes, slots * sizes[layer], layer)


@given(requests)
def test_belady_bounds_lru_and_lfu(requests):
    stream, budgets = stream_of(requests, 2), np.arange(2 * EXPERTS + 1)
    hits = {
        name: POLICIES[name](stream, np.array([1, 1])).shared(budgets).hits.sum(axis=0) for name in POLICIES
    }
    assert (hits["belady"] >= np.maximum(hits["lru"], hits["lfu"])).all()


def test_the_experts_of_a_step_are_looked_up_before_any_is_evicted():
    # One at a time, loading 2 would evict 0 just before it is needed.
    stream = stream_of([([], [(0, [0, 1]), (0, [2, 0])])], 1)
    assert Lru(stream, np.array([1])).shared(np.array([2])).hits[DECODE, 0] == 1


def test_a_shared_lru_never_hits_below_one_tokens_experts():
    stream = stream_of([([], [(0, [0, 1]), (1, [0, 1])] * 10)], 2)
    assert Lru(stream, np.array([1, 1])).shared(np.array([3, 4])).hits[DECODE].tolist() == [9 * 2, 9 * 4]
    stream = stream_of([([], [(layer, [0, 1]) for layer in range(4)] * 10)], 4)
    assert Lru(stream, np.ones(4, int)).shared(np.array([6, 8])).hits[DECODE].tolist() == [0, 9 * 8]


def test_a_hot_set_is_never_scored_on_the_prompts_that_chose_it():
    apart = stream_of([([], [(0, [3])] * 10), ([], [(0, [4])] * 10)], 1)
    alike = stream_of([([], [(0, [3])] * 10), ([], [(0, [3])] * 10)], 1)
    for stream, hits in (apart, 0), (alike, 19):
        policy = Static(stream, np.array([1]))
        # One slot goes to the misses of a step.
        assert policy.shared(np.array([1, 2])).hits[DECODE].tolist() == [0, hits]
        assert policy.per_layer.hits[DECODE, 0, 1] == hits
    assert Static(alike, np.array([1])).hottest()[0, 0] == 3


def test_a_shared_hot_set_prefers_hits_for_each_byte():
    both = ([], [(0, [0])] * 3 + [(1, [0]), (1, [1])] * 2)
    outcome = Static(stream_of([both, both], 2), np.array([2, 1])).shared(np.array([2 + 2]))
    assert outcome.hits[DECODE, 0] == 8 - 2


@pytest.mark.parametrize("name", ["lru", "belady"])
def test_hit_counts_equal_libcachesims(name, tmp_path):
    libcachesim = pytest.importorskip("libcachesim")
    keys = (np.random.default_rng(1).zipf(1.2, 30_000) % 600).astype(np.int32)
    requests = np.zeros(len(keys), [("time", "<u4"), ("id", "<u8"), ("size", "<u4"), ("next", "<i8")])
    requests["id"], requests["size"], next_use = keys + 1, 1, {}
    for index in reversed(range(len(keys))):
        requests["next"][index] = next_use.get(keys[index], -1)
        next_use[keys[index]] = index + 1
    requests.tofile(tmp_path / "requests.bin")
    stream = Stream(1, 600, keys, np.arange(len(keys), dtype=np.int32), np.full(len(keys), PREFILL, np.int8))
    policy, sizes = POLICIES[name](stream, np.array([1])), np.array([1, 2, 17, 100, 599])
    expected = []
    for size in sizes.tolist():
        reader = libcachesim.TraceReader(
            str(tmp_path / "requests.bin"), libcachesim.TraceType.ORACLE_GENERAL_TRACE
        )
        cache = (libcachesim.LRU if name == "lru" else libcachesim.Belady)(size, hashpower=12)
        expected.append(round((1 - cache.process_trace(reader)[0]) * len(keys)))
    assert policy.shared(sizes).hits[PREFILL].tolist() == expected
    assert policy.per_layer.hits[PREFILL, 0, sizes].tolist() == expected


def engine_trace(shared_data, model):
    trace = read_trace(shared_data / f"trace/bmoe-{model}.route.csv")
    return trace, build_stream(trace, [(request, request.rows) for request in trace.requests])


@pytest.mark.parametrize(("model", "mib"), [("qwen", 4000), ("gemma", 4000), ("gptoss", 3000)])
def test_lru_agrees_with_the_engine_on_every_lookup(shared_data, model, mib):
    trace, stream = engine_trace(shared_data, model)
    with (shared_data / f"trace/bmoe-{model}.route.csv").open() as file:
        rows = list(csv.DictReader(line for line in file if not line.startswith("#")))
    recorded = {}
    for row in rows:
        step = int(row["step"]) if row["phase"] == "1" else -1
        lookup = step, int(row["layer"]), int(row["expert"])
        recorded.pop(lookup, None)
        recorded[lookup] = row["residency"] == "1"
    assert stream.keys.tolist() == [layer * trace.experts + expert for _, layer, expert in recorded]
    assert (Lru(stream, np.array(trace.expert_bytes)).depths <= mib * MIB).tolist() == list(recorded.values())


@pytest.mark.parametrize("model", ["qwen", "gemma", "gptoss"])
@pytest.mark.parametrize(("name", "tolerance"), [("lru", 0.001), ("lfu", 0.001), ("belady", 0.05)])
def test_curves_equal_the_engine_authors(shared_data, model, name, tolerance):
    """Belady's ties within a step are broken in another order, which shows with unequal sizes."""
    trace, stream = engine_trace(shared_data, model)
    with (shared_data / f"trace/bmoe-{model}-curve.csv").open() as file:
        rows = [
            row for row in csv.DictReader(file) if row["policy"] == name and int(row["budget_mib"]) >= 1500
        ]
    budgets = np.array([int(row["budget_mib"]) * MIB for row in rows])
    outcome = POLICIES[name](stream, np.array(trace.expert_bytes)).shared(budgets)
    percents = 100 * outcome.hits.sum(axis=0) / len(stream.keys)
    assert percents.tolist() == pytest.approx([float(row["hit_pct_cum"]) for row in rows], abs=tolerance)
    moved = outcome.moved.sum(axis=0) / MIB
    assert moved.tolist() == pytest.approx([float(row["read_mib"]) for row in rows], rel=tolerance / 10)
