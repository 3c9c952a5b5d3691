import itertools
import subprocess

import pytest

from envfile_readers import compose_config, read_with_compose, source_in_bash, tool
from launch_samples import expand, refuse

VALUE = "a}${X:-$$ '${Y-${Z-z}}\"/x}"
STARTS = [
    {name: value for name, value in zip("XY", values, strict=True) if value is not None}
    for values in itertools.product([None, "", "x"], [None, "", "y $y"])
]


def launch(value, targets, more=""):
    text = value.replace("'", "''")
    return f"kind: launch\nname: a\ntargets: {targets}\nenv: {{V: {{$expand: '{text}'}}}}\n{more}"


@pytest.mark.services
def test_shells_and_compose_read_it_alike(project):
    targets = "{compose: {}, env: {omit: [container]}, compose-env: {omit: [container]}}"
    project.generate(launch(VALUE, targets, "container: {image: i}"))
    for start in STARTS:
        wanted = "a}" + (start.get("X") or f"$ '{start.get('Y', 'z')}\"/x")
        service = compose_config(project.root, "generated/launch/a.compose.yaml", start)["services"]["vllm"]
        assert service["environment"]["V"].replace("$$", "$") == wanted
        assert read_with_compose(project.read("generated/launch/a.compose.env"), start)["V"] == wanted
        assert source_in_bash(project.read("generated/launch/a.env"), start)[1]["V"] == wanted
        command = [tool("dash"), "-c", '. generated/launch/a.env; printf %s "$V"']
        assert subprocess.check_output(command, env=start, cwd=project.root, text=True) == wanted


def test_an_inner_variable_is_required_only_where_it_is_read(project):
    project.generate(launch("${X:-${Y}}", "{script: {command: [printenv, V]}}"))
    for start, wanted in ({"X": "x"}, "x\n"), ({"Y": "y"}, "y\n"), ({}, ""):
        done = subprocess.run(
            project.root / "generated/launch/a.sh", env=start, capture_output=True, text=True
        )
        assert (done.stdout, done.returncode == 0) == (wanted, bool(wanted))


@pytest.mark.parametrize(
    ("value", "targets", "more", "expected"),
    [
        ("${X:-${Y-}}", "[systemd]", "", "which the systemd target cannot do"),
        ("${X:-${Y-}}", "[kubernetes]", "container: {image: i}", "which the kubernetes target cannot do"),
        ("${X:-${Y-}}", "{env: {pack: P}}", "", "among packed words"),
        ("${X:-${Y}}", "[env]", "", "needs a default too"),
        ("${X:-${Y-}}", "[env]", "switches: {Y: {}}", "not supported for Y"),
        ("${X:-${Y-}}", "[env]", "vars: {Y: 1}", "V reads Y at start, but this launch sets Y itself"),
        ("1", "[script]", "serve: {hf-overrides: {a: {$expand: '${X-${Y-}}'}}}", "inside JSON"),
        ("${X-" * 17 + "}" * 17, "[env]", "", "nested more than 16 deep"),
    ],
)
def test_where_it_cannot_be_read(project, value, targets, more, expected):
    assert expected in project.refuse(launch(value, targets, more))


def test_diff_sees_another_inner_variable(project):
    project.write("specs/b.yaml", launch("${X:-${Y-}}", "[env]").replace("name: a", "name: b"))
    project.generate(launch("${X:-${Z-}}", "[env]"))
    assert "${X:-${Z-}}" in project.run("diff", "b", "a").out


@pytest.mark.parametrize("value", ["${X:-${Y:-y}{z}", "${X:-a\nb${Y:-y}}"])
def test_compose_refuses_a_brace_or_a_line_break_beside_an_inner_variable(project, value):
    sections = {"env": {"V": expand(value)}, "serve": {"model": "m"}}
    error = refuse(project, "compose", container={"image": "i"}, **sections)
    assert "Compose cannot read a brace or a line break in the default of X" in error


def test_import_names_a_closing_brace_beside_an_inner_variable(project):
    service = '{image: vllm/vllm-openai, command: [m], environment: {V: "p${X:-${Y:-y}{z}}"}}'
    project.write("compose.yaml", f"services:\n  s: {service}\n")
    assert "the default of X contains }" in project.run("import", "compose.yaml").err
