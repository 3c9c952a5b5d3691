"""Warnings: in JSON, and under --strict."""

import pytest

from release_project import commit, isolate_git

CLEAN = "kind: launch\nname: a\nvllm: 0.25.0\nserve:\n  model: /m\n"
WARNED = CLEAN + "  reasoning-parser: mine\n"
COMMANDS = ["generate", "generate --check", "list", "show a", "explain a", "bundle -o b.tar.gz"]


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    isolate_git(monkeypatch)


def rules(result):
    return [problem["rule"] for problem in result.json["problems"]]


def files(project):
    return sorted(project.root.rglob("*"))


@pytest.mark.parametrize("command", COMMANDS)
def test_strict_refuses_a_warning_and_writes_nothing(project, command):
    project.write("specs/a.yaml", WARNED)
    before = files(project)
    result = project.run(*command.split(), "--strict", "--format", "json")
    assert (result.code, rules(result), files(project)) == (2, ["unknown-parser", "strict"], before)


def test_strict_passes_a_warning_that_is_allowed(project):
    project.write("specs/a.yaml", WARNED + "allow: [unknown-parser]\n")
    commit(project)
    assert [project.run(*command.split(), "--strict").code for command in COMMANDS] == [0] * len(COMMANDS)


@pytest.mark.parametrize("command", ["generate", "generate --check", "bundle -o b.tar.gz"])
def test_json_gains_problems_only_where_there_are_warnings(project, command):
    results = []
    for spec in CLEAN, WARNED:
        project.write("specs/a.yaml", spec)
        commit(project)
        results.append(project.run(*command.split(), "--format", "json"))
    clean, warned = results
    assert list(warned.json) == [*clean.json, "problems"]
    assert (warned.code, rules(warned), "warning:" in warned.err) == (0, ["unknown-parser"], True)


def test_a_refused_bundle_still_has_its_warnings_in_json(project):
    project.write("specs/a.yaml", WARNED)
    for reason in "drift", "uncommitted":
        result = project.run("bundle", "-o", "b.tar.gz", "--format", "json")
        assert (result.code, reason in result.json, rules(result)) == (1, True, ["unknown-parser"])
        project.run("generate")
    assert "[unknown-parser]" in project.run("bundle", "absent", "-o", "b.tar.gz").err


def test_show_refuses_an_unmet_need(project):
    project.write("specs/a.yaml", "{kind: launch, name: a, switches: {A: {needs: [B]}, B: {}}}")
    assert project.run("show", "a", "--set", "A=1").code == 0
    result = project.run("show", "a", "--set", "A=1", "--strict", "--format", "json")
    assert (result.code, rules(result)) == (2, ["unmet-need", "strict"])


@pytest.mark.parametrize("flags", [[], ["--keep-going"], ["--dry-run"]])
def test_a_warning_stops_a_strict_import(project, flags):
    project.write("a.sh", "vllm serve m --api-key hunter2hunter2")
    project.write("b.env", "B=1")
    result = project.run("import", "a.sh", "b.env", "--strict", "--format", "json", *flags)
    assert (result.code, result.json["specs"], rules(result)[-1]) == (2, [], "strict")
    assert "imported-secret" in rules(result)
    assert not (project.root / "specs").exists()
    assert project.run("import", "b.env", "--strict").code == 0


def test_a_warning_breaks_a_strict_upgrade(project):
    project.write("specs/a.yaml", WARNED)
    upgrade = "upgrade", "--to", "0.35.0"
    assert [project.run(*upgrade, *flags).code for flags in ([], ["--strict"])] == [0, 1]
    result = project.run(*upgrade, "--strict", "--write")
    assert (result.code, project.read("specs/a.yaml")) == (1, WARNED)
    assert "nothing was written" in result.out and "breaks 1 of 1 launch" in result.out
    assert project.run(*upgrade, "--strict", "--write", "--format", "json").json["written"] is False


def test_a_strict_upgrade_writes_where_its_renames_leave_no_problem(project):
    project.write("specs/a.yaml", CLEAN.replace("0.25", "0.22") + "  pooler-config: {logit_bias: 0.5}\n")
    assert project.run("upgrade", "--to", "0.35.0", "--strict", "--write").code == 0
    assert "logit_mean" in project.read("specs/a.yaml")
