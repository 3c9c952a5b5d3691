import shutil

import pytest

import launch_consumers as start
from launch_samples import expand, generate, refuse, spec, with_tables


def unit_file(project, options=None, **sections):
    return generate(project, "service", "systemd", options, **({"serve": {"model": "m"}} | sections))


@pytest.mark.services
def test_a_launch_without_variables_needs_no_shell(project):
    started = start.unit(unit_file(project, {"command": ["vllm", "my serve"]}))
    assert started.argv == ["vllm", "my serve", "m"]
    assert "Command Line: /usr/bin/env vllm" in started.details and "EnvironmentFile" not in started.details


@pytest.mark.services
def test_directives_add_to_the_defaults_and_replace_them(project):
    options = {
        "unit": {"After": ["a.mount", "b.mount"]},
        "service": {"User": "vllm", "Restart": "no", "PrivateTmp": True, "Nice": 3},
        "environment-file": "/etc/my secrets",
    }
    dump = start.unit_dump(unit_file(project, options, env={"T": expand("${T}")}))
    for line in "After: a.mount", "After: b.mount", "User: vllm", "Restart: no", "Nice: 3":
        assert f"\t{line}" in dump
    assert "PrivateTmp: yes" in dump and "EnvironmentFile: -/etc/my secrets\n" in dump


@pytest.mark.services
def test_it_restarts_after_a_clean_exit_and_waits_for_the_last_requests(project):
    dump = start.unit_dump(unit_file(project, serve={"model": "m", "shutdown-timeout": 300}))
    assert "\tRestart: always" in dump and "\tTimeoutStopSec: 5min 30s" in dump


@pytest.mark.services
def test_empty_counts_as_unset_only_with_a_colon(project):
    file = unit_file(project, env={"A": expand("${X:-d}"), "B": expand("${X-d}"), "C": expand("${Y:?}")})
    env = start.unit(file, {"X": "", "Y": "y"}).env
    assert (env["A"], env["B"], env["C"]) == ("d", "", "y")
    with pytest.raises(start.Stopped, match="Y"):
        start.unit(file, {"Y": ""})


@pytest.mark.services
@pytest.mark.parametrize("value", ['a"', "a\\", "a\n"])
def test_a_value_that_would_break_its_json_stops_the_start(project, value):
    file = unit_file(project, serve={"hf-overrides": {"a": expand("${X}")}})
    with pytest.raises(start.Stopped, match="X would break its JSON"):
        start.unit(file, {"X": value})


@pytest.mark.services
def test_a_linked_unit_finds_its_tables_and_a_copy_does_not_start(project, repo):
    unit_file(project, **with_tables(project, repo))
    root = shutil.move(project.root / "generated", project.root / "my bundle")
    links = project.root / "links"
    links.mkdir()
    (links / "a.service").symlink_to(root / "launch/a.service")
    env = start.unit(links / "a.service").env
    assert env["LAUNCHSPEC_WARMUP"] == f"{root}/launch/../warmup/sparse-mla.json"
    assert env["PYTHONPATH"] == f"{root}/launch/../runtime"
    with pytest.raises(start.Stopped, match=r"test -e .*fla/cuda-sm90/m"):
        start.unit(shutil.copy(root / "launch/a.service", project.root / "specs"))


@pytest.mark.services
def test_root_names_the_place_for_an_older_systemd(project, repo):
    root = project.root / '100% "mine"'
    root.symlink_to("generated")
    file = unit_file(project, {"root": str(root)}, **with_tables(project, repo))
    assert start.unit(file).env["LAUNCHSPEC_PINS"] == f"{root}/fla/cuda-sm90/m"
    assert "%Y" not in file.read_text()


@pytest.mark.parametrize(
    ("options", "sections", "message"),
    [
        ({}, {"env": {"A": "\ufdd0"}}, "refuses the character U+FDD0"),
        ({}, {"serve": {"model": "\U0001ffff"}}, "refuses the character U+1FFFF"),
        ({}, {"env": {"UID": expand("${X}")}}, "the shell keeps that name"),
        ({"command": ["A=1", "vllm"]}, {}, "cannot start a command"),
        ({"service": {"User": "a\nExecStart=b"}}, {}, "write one line"),
        ({"service": {"User": "a\\"}}, {}, "write one line"),
        ({"service": {"ExecStart": "b"}}, {}, "ExecStart comes from command"),
    ],
)
def test_refusals(project, options, sections, message):
    error = refuse(project, "systemd", options, **sections)
    assert message in error and "a.yaml:" in error


def test_a_name_that_no_unit_can_have_is_refused(project):
    assert "cannot hold +" in project.refuse(spec("a+b", targets=["systemd"]))
