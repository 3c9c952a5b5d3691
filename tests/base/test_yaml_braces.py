"""Slips inside braces, which YAML reads as a key with no value."""

import pytest

LAUNCH = "kind: launch\nname: a\n"


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("env: {NCCL_IB_HCA: mlx5_0,mlx5_1}", '"mlx5_0,mlx5_1"'),
        ("env: {NCCL_IB_HCA: mlx5_0:1,mlx5_1:1,mlx5_2:1, B: 1}", '"mlx5_0:1,mlx5_1:1,mlx5_2:1"'),
        ("env: {UCX_TLS: rc, sm}", '"rc, sm"'),
        ("env: {UCX_TLS: rc,\r\n  sm}", '"rc,sm"'),
        ("env: {CUDA_VISIBLE_DEVICES: 0,1}", '"0,1"'),
        ("serve: {max-model-len: 32,768}", '"32,768"'),
        ("serve: {hf-overrides: {note: a,b}}", '"a,b"'),
        ("env: {A:1}", "write A: 1"),
        ("serve: {limit-mm-per-prompt: {image=4}}", "write image: 4"),
    ],
)
def test_a_cut_value_is_refused_with_its_right_spelling(project, body, advice):
    error = project.refuse((LAUNCH + body).encode())
    assert advice in error
    assert "[bad-yaml]" in error


@pytest.mark.parametrize(
    ("body", "env"),
    [
        ('env: {A: "x,y"}', {"A": "x,y"}),
        ("env:\n  A: x,y\n  B:", {"A": "x,y", "B": ""}),
        ("env: {A: x,B: y,}", {"A": "x", "B": "y"}),
        ("env: {A: x, B: , C: ''}", {"A": "x", "B": "", "C": ""}),
        ("env: {A: 'x', B}", {"A": "x", "B": ""}),
        ("env: {A, B}", {"A": "", "B": ""}),
    ],
)
def test_what_is_not_a_typo_is_read_as_written(project, body, env):
    project.generate(LAUNCH + body)
    assert project.run("show", "a", "--format", "json").json["env"] == env
