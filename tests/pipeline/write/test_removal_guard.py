"""Orphans that come from lost specs, or from the wrong ones, are not removed."""

import os
import shutil

import pytest

from release_project import commit, isolate_git, shell

TABLE = '{kind: warmup, name: w, groups: {g: {kernel: "m:k", cases: [{N: 1}]}}}\n'


def launches(*names):
    return "---\n".join(f"{{kind: launch, name: {name}, serve: {{model: m}}}}\n" for name in names)


def output(project):
    return {path: path.read_bytes() for path in project.root.glob("generated/**/*") if path.is_file()}


def refused(project, *options):
    """The error, which `--check` shows too, and after which every file is as it was."""
    before = output(project)
    check, result = (project.run("generate", *options, *more) for more in (["--check"], []))
    assert (check.code, result.code, output(project)) == (1, 2, before)
    assert "[would-remove]" in result.err and check.err == result.err
    assert "run `launchspec generate" not in check.out
    return result.err


@pytest.fixture(params=["the same folder", "a fresh clone"])
def settle(request, project):
    """Generates. A copy of the output folder lacks the note of its specs, as a clone's does."""

    def run(*options):
        assert project.run("generate", *options).code == 0
        if request.param == "a fresh clone":
            os.removexattr(project.root / "generated", "user.launchspec.specs")

    return run


@pytest.mark.parametrize("blank", [b"", b"\xef\xbb\xbf\r\n \n"])
@pytest.mark.parametrize("lost", [launches("b"), TABLE, "{kind: project, targets: [script]}"])
def test_an_empty_spec(project, lost, blank):
    project.write("specs/b.yaml", lost)
    project.generate(launches("a"))
    project.write("specs/b.yaml", blank)
    assert "specs/b.yaml is empty, so 1 file would be removed" in refused(project)
    assert len(project.run("generate", "--force", "--format", "json").json["removed"]) == 1


def test_what_is_meant_is_still_removed(project, settle):
    project.write("specs/placeholder.yaml", "")
    (project.root / "specs/models").symlink_to("absent")
    for name in "bcd":
        project.write(f"specs/{name}/x.yaml", launches(name))
    project.write("specs/a.yaml", launches("a", "e"))
    project.write("a.yaml", "what it was imported from")
    settle()
    project.write("specs/b/x.yaml", "# kind: launch")
    (project.root / "specs/c/x.yaml").unlink()
    shutil.rmtree(project.root / "specs/d")
    assert "0 files written, 4 removed" in project.generate(launches("a")).out


def test_a_dangling_link(project):
    project.write("team/b.yaml", launches("b"))
    project.write("specs/a.yaml", launches("a"))
    (project.root / "specs/team").symlink_to("../team")
    project.run("generate")
    (project.root / "team").rename(project.root / "moved")
    assert "specs/team is a link to ../team, which is not there" in refused(project)


@pytest.mark.parametrize("place", ["specs/team", "vendor/team"])
def test_a_submodule_that_is_not_checked_out(project, module_project, monkeypatch, place):
    isolate_git(monkeypatch)
    team = module_project()
    team.write("specs/b.yaml", launches("b"))
    commit(team)
    shell(team.root, "sh", "-c", "git rm -qr generated && git commit -qm x")
    project.write("specs/a.yaml", launches("a"))
    commit(project)
    shell(project.root, "git", "-c", "protocol.file.allow=always", "submodule", "add", team.root, place)
    if place != "specs/team":
        (project.root / "specs/team").symlink_to(f"../{place}")
    commit(project)
    shell(project.root, "git", "submodule", "deinit", place)
    assert "specs/team is a submodule that is not checked out" in refused(project)


@pytest.mark.parametrize("name", ["a.yaml", "b.yaml"])
def test_a_part_of_the_specs(project, settle, name):
    project.write("specs/a.yaml", launches("a"))
    project.write(f"specs/team/{name}", launches("b"))
    settle()
    error = refused(project, "--specs", "specs/team")
    assert "generated was made from specs, not from specs/team" in error


@pytest.mark.parametrize("first", ["specs", "one/specs"])
def test_two_projects_with_one_output_folder(project, settle, first):
    project.write(f"{first}/launches.yaml", launches("a"))
    project.write("two/specs/launches.yaml", launches("b"))
    settle("--specs", first)
    assert "generated/launch/a.env" in refused(project, "--specs", "two/specs")


def test_two_projects_that_share_a_name_and_come_in_the_other_order(project):
    project.write("other/a.yaml", launches("a", "b"))
    project.run("generate", "--specs", "other")
    project.write("specs/a.yaml", launches("a"))
    assert "generated was made from other, not from specs" in refused(project)


def test_specs_may_move_and_their_only_launch_be_renamed(project):
    project.generate(launches("a"))
    (project.root / "specs").rename(project.root / "moved")
    for name in "bc":
        project.write("moved/a.yaml", launches(name))
        assert "1 file written, 1 removed" in project.run("generate", "--specs", "moved").out
