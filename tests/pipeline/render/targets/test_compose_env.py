import pytest

import launch_consumers as start
from launch_samples import expand, generate, refuse, spec, with_tables


def variables(project, options, **sections):
    return start.compose_env(generate(project, "compose.env", "compose-env", options, **sections)).env


@pytest.mark.services
def test_vars_env_and_arguments(project):
    sections = {
        "vars": {"L": ["a", "b"], "J": {"a": 1}},
        "env": {"E": "a b"},
        "serve": {"model": "m", "tp": 2},
    }
    assert variables(project, {}, **sections) == {
        "L": "a b",
        "J": '{"a":1}',
        "E": "a b",
        "SERVE_ARGS": "m --tensor-parallel-size 2",
    }


@pytest.mark.services
def test_pack_args_and_map_give_what_the_env_target_gives(project):
    options = {
        "pack": "P",
        "args": "ARGS",
        "map": {"LEN": "serve.max_model_len", "SEQS": "serve.max-num-seqs"},
    }
    sections = {
        "env": {"A": 1, "B": "$x"},
        "serve": {"model": "m", "max-model-len": 8, "hf-overrides": {"a": 1}},
        "switches": {"S": {"sets": "serve.max-num-seqs"}},
    }
    project.generate(spec(**sections, targets={"env": options, "compose-env": options}))
    at = project.root / "generated/launch/a"
    wanted = {"P": "A=1 B=$x", "LEN": "8", "SEQS": "", "ARGS": 'm --hf-overrides {"a":1}'}
    assert start.compose_env(f"{at}.compose.env").env == wanted
    sourced = start.execute(["bash", "-ac", '. "$0"; exec vllm', f"{at}.env"]).env
    assert {name: sourced[name] for name in wanted} == wanted


@pytest.mark.parametrize("value", ["a b", "", expand("${X-a b}")])
def test_an_unquoted_word_cannot_hold_whitespace(project, value):
    assert "quote: shell" in refuse(project, "compose-env", serve={"revision": value})


@pytest.mark.parametrize(
    ("options", "sections"),
    [
        ({}, {"vars": {"A": 1}, "env": {"A": 2}}),
        ({"args": "A"}, {"vars": {"A": 1}, "serve": {"model": "m"}}),
        ({"map": {"A": "serve.port"}}, {"env": {"A": 1}, "serve": {"port": 2}}),
    ],
)
def test_a_name_has_one_value(project, options, sections):
    assert "A would get two values" in refuse(project, "compose-env", options, **sections)


@pytest.mark.parametrize("default", ["{", "a\nb"])
def test_a_default_that_compose_would_misread_is_refused(project, default):
    error = refuse(project, "compose-env", {"quote": "shell"}, serve={"model": expand(f"${{X-{default}}}")})
    assert "in the default of X" in error and "a.yaml:6:" in error


@pytest.mark.services
def test_tables_have_their_paths_in_the_container(project, repo):
    found = variables(project, {}, serve={"model": "m"}, **with_tables(project, repo))
    assert found["LAUNCHSPEC_WARMUP"] == "/opt/launchspec/warmup/sparse-mla.json"
    assert found["PYTHONPATH"] == "/opt/launchspec/runtime"
    assert "#   runtime/launchspec_runtime\n" in project.read("generated/launch/a.compose.env")
