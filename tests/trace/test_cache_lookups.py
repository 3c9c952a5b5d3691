import numpy as np
import pytest

from launchspec.trace import read_npz
from launchspec.trace.cache_lookups import DECODE, build_stream, sample
from launchspec.trace.read import read_trace
from trace_models import random_routes, save_trace

pytestmark = pytest.mark.slow


def batches(stream):
    return [stream.keys[stream.batches == batch].tolist() for batch in np.unique(stream.batches)]


def replay(folder, max_lookups=10**6):
    trace = read_trace(folder)
    return build_stream(trace, sample(trace, max_lookups))


def one_layer(*rows):
    return np.array(rows, np.int16)[:, None, :]


def test_prefill_runs_in_the_engines_chunks_with_each_expert_at_its_last_use(tmp_path):
    routes = one_layer([0, 1], [2, 0], [3, 4], [5, 6])
    assert batches(replay(save_trace(tmp_path / "a", [("x", 3, routes)]))) == [[1, 2, 0, 3, 4], [5, 6]]
    chunked = save_trace(tmp_path / "b", [("x", 3, routes)], environment={"max_num_batched_tokens": 2})
    assert batches(replay(chunked)) == [[1, 2, 0], [3, 4], [5, 6]]


def test_a_verify_step_needs_its_rejected_rows_too(tmp_path):
    steps = {"steps_0": np.array([[2, 1], [1, 0], [1, 2]]), "rejected_0": one_layer([6, 7], [4, 5], [6, 1])}
    routes = one_layer([0, 1], [0, 1], [1, 2], [2, 3], [0, 1])
    stream = replay(save_trace(tmp_path, [("x", 1, routes)], steps=steps))
    assert batches(stream)[1:] == [[0, 1, 2, 6, 7], [2, 3], [0, 4, 5, 6, 1]]
    assert (stream.decode_tokens, stream.widest_steps.tolist()) == (4, [5])
    assert batches(replay(tmp_path, max_lookups=7))[1:] == [[0, 1, 2, 6, 7], [2, 3]]


def test_unfilled_rows_are_not_looked_up(tmp_path):
    routes = one_layer([4, 5], [0, 0], [-1, -1], [3, 3], [2, -1], [6, 7])
    assert batches(replay(save_trace(tmp_path, [("x", 1, routes)]))) == [[4, 5], [6, 7]]


def test_a_long_trace_is_sampled_down_to_the_limit(tmp_path):
    many = save_trace(tmp_path / "many", [("x", 1, random_routes(50, seed=seed)) for seed in range(20)])
    stream = replay(many, max_lookups=1500)
    assert (len(stream.parts), len(stream.keys)) == (5, 1500)
    stream = replay(save_trace(tmp_path / "one", [("x", 1, random_routes(1000))]), max_lookups=600)
    assert (stream.phases == DECODE).sum() == 600


@pytest.mark.parametrize("chunk", [None, 4, 7, 50])
def test_lookups_do_not_depend_on_where_blocks_end(tmp_path, monkeypatch, chunk):
    save_trace(tmp_path, [("x", 21, random_routes(40))], environment={"max_num_batched_tokens": chunk})
    whole = replay(tmp_path)
    monkeypatch.setattr(read_npz, "BLOCK_VALUES", 3 * 6)
    pieces = replay(tmp_path)
    assert batches(pieces) == batches(whole)
    assert len(batches(whole)) == 3 * (19 + -(-21 // (chunk or 21)))
    assert pieces.parts[0].prefill_counts.tolist() == whole.parts[0].prefill_counts.tolist()
