import pytest

import launch_consumers as start
from launch_samples import expand, generate, refuse, spec, with_tables

SECTIONS = {"vars": {"A": 1}, "env": {"B": 1}, "serve": {"model": "m"}, "container": {"image": "i"}}


@pytest.mark.parametrize(
    ("target", "foreign"),
    [
        ("env", ["container"]),
        ("serve", ["vars", "env", "container"]),
        ("script", ["vars", "container"]),
        ("docker-env", ["vars", "serve", "container"]),
        ("compose-env", ["container"]),
        ("compose", ["vars"]),
        ("kubernetes", ["vars"]),
        ("systemd", ["vars", "container"]),
    ],
)
def test_no_section_is_dropped_unless_omitted(project, target, foreign):
    error = refuse(project, target, **SECTIONS)
    for name in foreign:
        assert f"the {target} target cannot hold {name} [target-cannot-hold]\n" in error
    assert f"omit: [{', '.join(foreign)}]" in error
    project.generate(spec(**SECTIONS, targets={target: {"omit": foreign}}))


@pytest.mark.services
def test_an_omitted_key_no_longer_asks_for_its_variable(project):
    file = generate(project, "sh", "script", {"omit": ["env.T"]}, env={"T": expand("${T}"), "U": 1})
    env = start.script(file).env
    assert (env.get("T"), env["U"]) == (None, "1")


@pytest.mark.parametrize(
    ("target", "omit", "lost"),
    [("docker-env", "serve", "serve.worker-extension-cls"), ("serve", "env", "env.FLA_CONFIG_DIR")],
)
def test_some_target_must_keep_what_loads_the_runtime(project, repo, target, omit, lost):
    error = refuse(project, target, {"omit": [omit]}, serve={"model": "m"}, **with_tables(project, repo))
    assert f"every target omits {lost}" in error
