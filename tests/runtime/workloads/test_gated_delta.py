import json

import pytest

from launchspec_runtime.workloads.gated_delta import Shapes, WorkloadError, digest, make_inputs, read_shapes

pytestmark = pytest.mark.torch

HEADS = {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 16,
}


@pytest.mark.parametrize(
    ("config", "dtype"),
    [
        (HEADS, "bfloat16"),
        ({**HEADS, "torch_dtype": "float16"}, "float16"),
        ({"dtype": "float32", "text_config": {**HEADS, "dtype": None}}, "float32"),
    ],
)
def test_shapes_come_from_a_models_config(project, config, dtype):
    project.write("config.json", json.dumps(config).encode("utf-8-sig"))
    assert read_shapes(project.root) == Shapes(2, 4, 8, 16, dtype)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "is not JSON"),
        ('{"hidden_size": 8}', "whole number for linear_num_key_heads"),
        (json.dumps({**HEADS, "dtype": "int4"}), "has dtype int4"),
    ],
)
def test_another_kind_of_config_is_named(project, text, message):
    with pytest.raises(WorkloadError, match=message):
        read_shapes(project.write("config.json", text))


def test_inputs_are_seeded_and_shaped_by_the_form():
    first, again = (make_inputs(Shapes(2, 4, 8, 16), 5, 3, "packed") for _ in range(2))
    assert (first["v"].shape, first["initial_state"].shape) == ((1, 15, 4, 16), (3, 4, 8, 16))
    assert first["cu_seqlens"].tolist() == [0, 5, 10, 15]
    assert digest([first["q"]]) == digest([again["q"]]) != digest([first["k"]])
