"""Built-in templates and users' get the values and filters of docs/reference/templates.md."""

import re

import pytest
import yaml

import launch_consumers as start
from launch_samples import expand, generate, spec
from launchspec import compile_project
from launchspec.base.source import Folder
from launchspec.pipeline.render.targets.registry import TARGETS
from launchspec.pipeline.render.templating.filters import FILTERS
from launchspec.pipeline.render.templating.templates import LAUNCH_VALUES, SNAPSHOT_VALUES

VALUES = [*LAUNCH_VALUES, *SNAPSHOT_VALUES]
LAUNCH = {"env": {"A": "x y"}, "serve": {"model": "m", "port": 8001}, "container": {"image": "i"}}
OMITTED = {
    "serve": ["env", "container"],
    "docker-env": ["serve", "container"],
    "compose": [],
    "kubernetes": [],
}


def examples(repo):
    _, section = (repo / "docs/reference/templates.md").read_text().split("## Changing a built-in target")
    return re.findall(r"^```jinja\n(.*?)^```", section, re.S | re.M)


def test_the_manual_lists_each_value_and_filter(repo):
    rows = re.findall(r"^\| (`.*?) \|", (repo / "docs/reference/templates.md").read_text(), re.M)
    listed = {name for row in rows for name in re.findall(r"`(\w+)", row)}
    assert {*VALUES, *FILTERS} <= listed


@pytest.mark.parametrize("target", [*TARGETS, "mine"])
def test_every_template_gets_the_same_values_and_filters(project, target):
    lines = [f"{name}: {{{{ {name} | json }}}}" for name in VALUES]
    project.write(f"templates/{target}.j2", "\n".join(["{{ header }}", *lines, "word: {{ 'a b' | shell }}"]))
    omit = OMITTED.get(target, ["container"])
    project.generate(spec("{{ n }}", **LAUNCH, matrix={"n": {"a": {}}}, targets={target: {"omit": omit}}))
    (file,) = project.root.glob("generated/launch/*")
    expected = {
        "name": "a",
        "node": "",
        "stem": "a",
        "axes": {"n": "a"},
        "tables": [],
        "needs_runtime": False,
    }
    expected |= {"options": {"omit": omit}, "vars": {}, "word": "a b"}
    expected |= {name: {} if name in omit else keys for name, keys in LAUNCH.items()}
    expected["args"] = [] if "serve" in omit else ["m", "--port", "8001"]
    assert yaml.safe_load(file.read_text()) == expected


def test_a_value_reaches_a_template_that_is_included_by_a_computed_name(project):
    project.write("templates/parts/env.j2", "# {{ args | join(' ') }}\n")
    project.write("templates/env.j2", '{{ header }}\n{% include "parts/" ~ "env.j2" %}')
    assert generate(project, "env", "env", serve={"model": "m"}).read_text().endswith("# m\n")


def test_a_template_is_read_no_more_often_for_more_launches(project, monkeypatch):
    def reads(launches):
        for number in range(launches):
            project.write(f"specs/{number}.yaml", spec(f"l{number}", targets=["mine"]))
        seen, read = [], Folder.read
        with monkeypatch.context() as patch:
            patch.setattr(Folder, "read", lambda folder, path: seen.append(path) or read(folder, path))
            assert len(compile_project(project.root / "specs")[1]) == launches
        return seen.count("../templates/mine.j2")

    project.write("templates/mine.j2", "{{ header }}\n")
    assert reads(1) == reads(5) > 0


def test_a_filter_does_not_depend_on_other_launches(project):
    project.write("templates/mine.j2", "{{ header }}\n")
    project.write("templates/serve.j2", "{{ header }}\n{{ document | yaml }}\n")
    project.write("specs/0.yaml", spec("first", targets=["mine"]))
    among = generate(project, "serve.yaml", "serve", serve={"model": "m"}).read_text()
    (project.root / "specs/0.yaml").unlink()
    assert generate(project, "serve.yaml", "serve", serve={"model": "m"}).read_text() == among


@pytest.mark.services
def test_the_manuals_override_adds_one_key_to_a_compose_file(project, repo):
    sections = LAUNCH | {"env": {"A": expand("${A:-$$x}")}}
    before = yaml.safe_load(generate(project, "compose.yaml", "compose", **sections).read_text())
    project.write("templates/compose.j2", examples(repo)[0])
    file = generate(project, "compose.yaml", "compose", **sections)
    before["services"]["vllm"]["labels"] = {"launch": "a"}
    assert yaml.safe_load(file.read_text()) == before
    assert start.compose_config(file)["services"]["vllm"]["labels"] == {"launch": "a"}


def test_the_manuals_override_changes_one_kubernetes_object(project, repo):
    before = list(
        yaml.safe_load_all(generate(project, "kubernetes.yaml", "kubernetes", **LAUNCH).read_text())
    )
    project.write("templates/kubernetes.j2", examples(repo)[1])
    after = list(yaml.safe_load_all(generate(project, "kubernetes.yaml", "kubernetes", **LAUNCH).read_text()))
    before[0]["spec"]["revisionHistoryLimit"] = 2
    assert after == before


@pytest.mark.services
def test_a_user_can_reword_a_shell_guard(project, repo):
    macros = (repo / "templates/shell/guards.sh.j2").read_text()
    project.write("templates/shell/guards.sh.j2", macros.replace("launchspec: ", "ask the platform team: "))
    file = generate(project, "sh", "script", switches={"N": {"type": "integer"}})
    with pytest.raises(start.Stopped, match="ask the platform team: N=x is refused"):
        start.script(file, {"N": "x"})


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("shell/guards.sh.j2", "", "has no attribute 'whole_number'"),
        ("shell/guards.sh.j2", "\n{% macro whole_number() %}{% endmacro", "guards.sh.j2:1"),
        ("script.j2", "{{ header }}\n{{ args | merge({}) }}", "script.j2:2"),
        ("script.j2", "{{ header }}\n{{ '\\ufffe' | systemd }}", "script.j2:2"),
    ],
)
def test_a_faulty_override_is_an_error_at_its_line(project, file, text, message):
    project.write(f"templates/{file}", text)
    assert message in project.refuse(
        spec(serve={"model": "m"}, switches={"N": {"type": "integer"}}, targets=["script"])
    )


@pytest.mark.parametrize("target", ["env", "script"])
def test_a_shell_template_that_prints_a_whole_section_is_refused(project, target):
    project.write(f"templates/{target}.j2", "{{ header }}\n{{ env.A }}\n{{ env }}\n")
    error = project.refuse(
        f"{{kind: launch, name: a, env: {{A: 1}}, serve: {{model: m}}, targets: [{target}]}}"
    )
    assert "{{ statements.env }}" in error
    assert f"templates/{target}.j2:3:1" in error
