"""`show`, `explain` and `diff` skip the files of other launches, and still say what the whole would."""

import subprocess

import pytest

from launchspec.base.source import Folder
from launchspec.pipeline.load.some_launches import only_launches

BASE = "kind: base\nname: common\nvllm: 0.25.0\nserve: {model: m}\n"


def launch(name, more=""):
    return f"kind: launch\nname: {name}\nbase: common\n{more}"


@pytest.fixture
def fleet(project):
    project.write("specs/common.yaml", BASE)
    project.write("specs/all.yaml", "kind: bundle\nname: all\nlaunches: [a, b, c]\n")
    for name in "abc":
        project.write(f"specs/{name}.yaml", launch(name))
    return project


def commit(project):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for words in ["init"], ["add", "-A"], ["commit", "-m", "specs"]:
        subprocess.run(["git", *identity, *words], cwd=project.root, check=True, capture_output=True)


def changed(project):
    said = project.run("diff", "HEAD").out
    assert said == project.run("diff", "HEAD", "--allow-commands").out  # which compiles everything
    return said


def test_it_keeps_the_launch_its_partner_and_whatever_may_hold_more(fleet):
    fleet.write("specs/d.yaml", launch("d", "pairs-with: b\n"))
    fleet.write("specs/many.yaml", launch('"m{{ n }}"', "matrix: {n: {1: {}}}\n"))
    kept = only_launches(Folder(fleet.root / "specs"), ["b"]).files()
    assert kept == ["b.yaml", "common.yaml", "d.yaml", "many.yaml"]


def test_another_launchs_error_stops_only_a_strict_show(fleet):
    fleet.write("specs/c.yaml", launch("c", "serve: {max-modle-len: 1}\n"))
    assert [fleet.run("show", *words).code for words in (["a"], ["a", "--strict"], ["c"])] == [0, 2, 2]


def test_a_second_launch_of_the_name_and_a_misspelt_name_are_reported(fleet):
    assert '"b"' in fleet.run("explain", "bb").err
    fleet.write("specs/again.yaml", launch("a"))
    assert "duplicate-name" in fleet.run("show", "a").err


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("specs/b.yaml", launch("b", "serve: {seed: 77}\n")),
        ("specs/common.yaml", BASE.replace("m}", "m, seed: 77}")),
        ("shared.env", "A=77\n"),
    ],
)
@pytest.mark.parametrize("reader", ["common", "c"])
def test_diff_finds_a_change_wherever_it_is(fleet, path, text, reader):
    reads = "from: ../shared.env\n"
    fleet.write("shared.env", "A=1\n")
    fleet.write(f"specs/{reader}.yaml", fleet.read(f"specs/{reader}.yaml") + reads)
    commit(fleet)
    fleet.write(path, text + reads * (path == f"specs/{reader}.yaml"))
    assert "77" in changed(fleet)
