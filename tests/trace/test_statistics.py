import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchspec.trace import read_npz
from launchspec.trace.read import read_trace
from launchspec.trace.statistics import count_by_label, distribution, full_report
from trace_models import random_routes, save_trace

pytestmark = pytest.mark.slow


def phases_of(folder):
    trace = read_trace(folder)
    return full_report(trace, count_by_label(trace))["phases"]


def test_a_distribution_worked_by_hand():
    assert distribution(np.array([2, 0, 4, 2])) == {
        "total_routed_tokens": 8,
        "tokens_per_expert_mean": 2,
        "load_cv": pytest.approx(math.sqrt(2) / 2),
        "load_gini": 0.375,
        "load_entropy_bits": 1.5,
        "min_load_ratio": 0,
        "max_load_ratio": 2,
        "expert_utilization": 0.75,
        "hottest_experts": [2, 0, 3, 1],
        "hottest_counts": [4, 2, 2, 0],
        "counts": [2, 0, 4, 2],
    }


@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=20).filter(any))
def test_gini_is_the_mean_difference_of_all_pairs(counts):
    measures = distribution(np.array(counts))
    differences = sum(abs(a - b) for a in counts for b in counts)
    assert measures["load_gini"] == pytest.approx(differences / (2 * len(counts) * sum(counts)))
    assert measures["hottest_counts"] == sorted(counts, reverse=True)[:8]


def test_counts_do_not_depend_on_where_blocks_end(tmp_path, monkeypatch):
    monkeypatch.setattr(read_npz, "BLOCK_VALUES", 7 * 6)
    first, second = random_routes(40), random_routes(23, seed=1)
    phases = phases_of(save_trace(tmp_path, [("a", 10, first), ("b", 14, second)]))
    expected = {"prefill": (first[:10], second[:14]), "decode": (first[10:], second[14:])}
    for name, parts in expected.items():
        rows = np.concatenate(parts)
        assert phases[name]["token_count"] == len(rows)
        assert phases[name]["all_layers"]["counts"] == np.bincount(rows.ravel()).tolist()
        for layer, measures in enumerate(phases[name]["per_layer"]):
            assert measures["counts"] == np.bincount(rows[:, layer].ravel(), minlength=8).tolist()


def test_a_phase_without_tokens_gives_nulls(tmp_path):
    decode = phases_of(save_trace(tmp_path, [("a", 5, random_routes(5))]))["decode"]
    assert decode["token_count"] == 0
    assert decode["all_layers"]["load_cv"] is decode["per_layer"][0]["load_entropy_bits"] is None
    assert "NaN" not in json.dumps(decode)


@pytest.mark.parametrize("cell", [(0, 0, 0), (-1, -1, -1), (5, 5, 5), (1, 2, 1), (1, 2, -1)])
def test_an_unfilled_cell_is_never_counted(tmp_path, cell):
    routes = random_routes(6, top_k=3)
    routes[4, 1] = cell
    decode = phases_of(save_trace(tmp_path, [("a", 2, routes)]))["decode"]
    assert decode["unfilled_cells"] == 1
    assert [layer["total_routed_tokens"] for layer in decode["per_layer"]] == [12, 9, 12]


def test_with_top_1_only_a_whole_row_of_zeros_is_unfilled(tmp_path):
    routes = np.array([[1, 2, 3, 4], [0, 0, 0, 5], [0, 0, 0, 0]], np.int16)[:, :, None]
    decode = phases_of(save_trace(tmp_path, [("a", 1, routes)]))["decode"]
    assert (decode["unfilled_cells"], decode["all_layers"]["counts"][0]) == (4, 3)


def test_labels_past_the_limit_are_counted_together(tmp_path):
    loads = count_by_label(
        read_trace(save_trace(tmp_path, [(f"l{n}", 1, random_routes(2)) for n in range(20)]))
    )
    assert list(loads)[-2:] == ["l14", "5 other labels"]
    assert loads["5 other labels"].requests == 5
