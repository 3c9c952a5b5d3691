"""Repositories share specs through submodules, which a revision reads at the commits that it pins."""

import pytest

from release_project import commit, isolate_git, shell

BASE = "{kind: base, name: shared, serve: {model: m, max-model-len: %d}}"
GIT = "git -c protocol.file.allow=always"


def sh(folder, line):
    shell(folder, "sh", "-ec", line)


@pytest.fixture(params=["inside", "linked", "nested"])
def base(request, project, module_project, monkeypatch):
    """The base's file, in a committed project with a launch that uses it."""
    isolate_git(monkeypatch)
    shared = module_project()
    shared.write("bases/b.yaml", BASE % 1024)
    sh(shared.root, "git init -q; git add .; git commit -m x")
    inner = ""
    if request.param == "nested":
        origin, shared, inner = shared, module_project(), "inner/"
        sh(shared.root, f"git init -q; {GIT} submodule add {origin.root} inner; git commit -m x")
    place = "vendor/shared" if request.param == "linked" else "specs/shared"
    project.write("specs/a.yaml", "{kind: launch, name: a, base: shared}")
    sh(project.root, f"git init -q; {GIT} submodule add --name its.name {shared.root} {place}")
    sh(project.root, f"{GIT} submodule update --init --recursive")
    if request.param == "linked":
        (project.root / "specs/shared").symlink_to("../vendor/shared/bases")
    commit(project)
    return project.root / place / f"{inner}bases/b.yaml"


def pin(project, base):
    for folder in base.parents:
        if (folder / ".git").is_file():
            sh(folder, "git commit -am x")
    commit(project)


def test_diff_and_bundle_follow_the_pin(project, base):
    assert project.run("bundle", "-o", "b.tar.gz").code == 0
    base.write_text(BASE % 2048)
    changed = project.run("diff", "HEAD").out
    assert "1024" in changed and "2048" in changed
    project.run("generate")
    assert "b.yaml: it was changed since the commit" in project.run("bundle", "-o", "b.tar.gz").err
    pin(project, base)
    assert "2048" not in project.run("diff", "HEAD").out
    assert "2048" in project.run("diff", "HEAD~1", "HEAD").out
    assert project.run("bundle", "-o", "b.tar.gz").code == 0


def test_a_submodule_that_was_removed_since_is_still_read(project, base):
    sh(project.root, "git rm -qrf --ignore-unmatch specs/shared vendor")
    project.write("specs/b.yaml", BASE % 2048)
    assert "1024" in project.run("diff", "HEAD").out


def test_a_clone_without_the_submodule_is_told_to_fetch_it(project, base, module_project):
    clone = module_project()
    sh(clone.root, f"git clone {project.root} .")
    result = clone.run("diff", "HEAD")
    assert (result.code, "git submodule update --init" in result.err) == (2, True)
