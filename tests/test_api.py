"""The Python API that `import launchspec` gives."""

import contextlib
import re
import shutil

import pytest

import launchspec


def test_the_manuals_example_runs_and_sees_drift(repo, tmp_path, capsys):
    page = (repo / "docs/reference/api.md").read_text()
    code, printed = re.findall(r"^```(?:python|text)\n(.*?)^```", page, re.S | re.M)
    for folder in "specs", "generated":
        shutil.copytree(repo / folder, tmp_path / folder)
    with contextlib.chdir(tmp_path):
        exec(code, {})
        assert capsys.readouterr().out == printed
        (tmp_path / "generated/launch/qwen3-8b-32k.sh").unlink()
        exec(code, {})
    assert "missing launch/qwen3-8b-32k.sh" in capsys.readouterr().out
    assert [name for name in launchspec.__all__ if f"`{name}" not in page] == []


def test_bad_specs_raise_one_error_with_every_problem(project):
    project.write("specs/a.yaml", "{kind: launch, name: a, base: b}\n---\n{kind: lunch}")
    with pytest.raises(launchspec.SpecError) as refusal:
        launchspec.compile_project(project.root / "specs")
    found = [(problem.rule, problem.positions[0].line) for problem in refusal.value.problems]
    assert found == [("unknown-name", 1), ("unknown-kind", 3)]


def test_update_ends_the_drift(project):
    project.write("specs/a.yaml", "{kind: launch, name: a}")
    _, outputs = launchspec.compile_project(str(project.root / "specs"))
    assert [drift.state for drift in launchspec.update(outputs, project.root / "out").drift] == ["missing"]
    assert launchspec.compare(outputs, project.root / "out").drift == []


def test_the_facade_has_only_its_own_names():
    assert set(launchspec.__all__) <= set(dir(launchspec))
    assert not hasattr(launchspec, "compile")
