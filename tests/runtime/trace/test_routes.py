import re
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchspec_runtime.trace.model import CaptureError, ExpertLayout, Generation, Prompt
from launchspec_runtime.trace.records import record
from launchspec_runtime.trace.routes import checked_arrays
from launchspec_runtime.trace.vllm_extension import Extension
from trace_models import random_routes

pytestmark = pytest.mark.torch

LAYOUT = ExpertLayout(layers=3, moe_layers=[1, 2], experts=8, top_k=2)


def as_vllm_gives(rows, seed=0):
    routes = random_routes(rows, seed=seed)
    routes[:, 0] = 0
    return routes


def check(routes, generated=3, steps=None, wanted=None):
    prompt = Prompt("41", "label", "text", wanted or generated, exact=True)
    return checked_arrays(prompt, Generation([1] * 4, [2] * generated, routes, steps), LAYOUT)


def changed(where, value):
    routes = as_vllm_gives(6)
    routes[where] = value
    return routes


def test_dense_layers_are_left_out_and_ids_widened():
    routes = as_vllm_gives(6).astype(np.uint8)
    row = check(routes)["row"]
    assert (row.dtype, row.tolist()) == (np.int16, routes[:, 1:].tolist())


@pytest.mark.parametrize("cell", [(0, 0), (-1, -1), (7, 7), (3, -1)])
def test_an_unfilled_cell_becomes_minus_one(cell):
    row = check(changed(np.s_[2, 1], cell))["row"]
    assert np.argwhere(row < 0).tolist() == [[2, 0, 0], [2, 0, 1]]


@pytest.mark.parametrize(
    ("routes", "message"),
    [
        (None, "row 41 came back without routes: tracing is not active"),
        (as_vllm_gives(7), "row 41 has int16 routes of shape (7, 3, 2), not ids of shape (6, 3, 2)"),
        (changed(np.s_[1, 1, 0], 8), "row 41 names expert 8, outside 0 to 7"),
        (changed(np.s_[:], 0), "row 41 has only unfilled routes: tracing is not active"),
        (changed(np.s_[:, 2], 0), "row 41 has no routes in layer 2"),
        (random_routes(6), "row 41 has routes in layer 0, taken for dense"),
    ],
)
def test_bad_routes_name_their_row(routes, message):
    with pytest.raises(CaptureError, match=re.escape(message)):
        check(routes)


def test_another_decode_length_is_an_error():
    with pytest.raises(CaptureError, match="row 41 decoded 3 tokens, not 5"):
        check(as_vllm_gives(6), wanted=5)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 2)), max_size=6), st.integers(1, 20))
def test_verify_steps_reach_the_record_whole_and_in_order(sizes, ring):
    blocks = [as_vllm_gives(sum(size), seed) for seed, size in enumerate(sizes, 1)]
    routes = np.concatenate(
        [as_vllm_gives(4), *(block[:n] for block, (n, _) in zip(blocks, sizes, strict=True))]
    )
    starts = np.cumsum([4, *(accepted for accepted, _ in sizes)]).tolist()
    # The worker also sees the end of prefill, and a preempted request's earlier positions again.
    steps = [(3, routes[3:4]), *zip(starts, blocks, strict=False), (2, routes[2:3])]
    arrays = check(routes, len(routes) - 3, steps)
    assert arrays["steps"].tolist() == [list(size) for size in sizes]

    request = {"label": "l", "row_id": 41, "prompt_tokens_vllm": 4, "generated_tokens": len(routes) - 3}
    header = {"model": vars(LAYOUT), "capture_contract": {"draft_rows": "captured"}}
    one = record(request, arrays, header, ring)
    kept = [step for step in range(len(blocks)) if sum(map(len, blocks[step:])) <= ring]
    assert one["decode_routes"].tolist() == [row for step in kept for row in blocks[step][:, 1:].tolist()]
    assert one["decode_step"].tolist() == [step for step in kept for _ in blocks[step]]
    assert one["decode_accepted"].tolist() == [n < sizes[s][0] for s in kept for n in range(len(blocks[s]))]
    assert one["dropped_rows"] + len(one["decode_routes"]) == sum(map(len, blocks))
    assert one["prefill_histogram"][1].tolist() == np.bincount(routes[:4, 2].ravel(), minlength=8).tolist()


def test_steps_that_disagree_with_vllms_routes_are_refused():
    with pytest.raises(CaptureError, match="differ from the routes that vLLM returned"):
        check(as_vllm_gives(6), steps=[(4, as_vllm_gives(3, seed=5))])


@pytest.mark.parametrize("rank", [0, 1])
def test_rank_0_cuts_each_requests_rows_out_of_a_mixed_batch(rank):
    torch = pytest.importorskip("torch")
    buffer = torch.from_numpy(as_vllm_gives(12)).int()
    worker = Extension()
    worker.rank = rank
    worker.model_runner = SimpleNamespace(
        execute_model=lambda step: "output",
        routed_experts_capturer=SimpleNamespace(get_device_buffer=lambda: buffer),
        input_batch=SimpleNamespace(req_ids=["11-b", "1-a"]),
    )
    assert worker.launchspec_watch_steps()
    step = SimpleNamespace(
        total_num_scheduled_tokens=9,
        num_scheduled_tokens={"1-a": 3, "11-b": 6},
        scheduled_spec_decode_tokens={"1-a": [5, 6]},
        scheduled_cached_reqs=SimpleNamespace(req_ids=["1-a"], num_computed_tokens=[20]),
        scheduled_new_reqs=[SimpleNamespace(req_id="11-b", num_computed_tokens=0)],
    )
    assert worker.model_runner.execute_model(step) == "output"
    assert worker.launchspec_take_steps("1") == [(20, buffer[6:9].short().numpy().tobytes())] * (rank == 0)
    assert worker.launchspec_take_steps("1") == []
