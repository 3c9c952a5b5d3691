"""A commit that the hook passes also passes `generate --check` in a fresh clone. git is the real one."""

import subprocess
import sys

import pytest

from release_project import commit, isolate_git, shell

pytestmark = pytest.mark.slow

SPEC = "{kind: launch, name: a, serve: {model: m}%s}"
FROM_FILE = SPEC % ", vars: {A: {$file: %s}}"
GIT = "git -c protocol.file.allow=always"


def sh(folder, line):
    return subprocess.run(["sh", "-c", line], cwd=folder, capture_output=True, text=True)


@pytest.fixture
def hooked(project, monkeypatch):
    isolate_git(monkeypatch)
    project.write("specs/a.yaml", SPEC % "")
    commit(project)
    hook = f"#!/bin/sh\nexec {sys.executable} -m launchspec generate --check\n"
    project.write(".git/hooks/pre-commit", hook).chmod(0o755)
    return project


def clone_passes(project, module_project):
    clone = module_project()
    sh(clone.root, f"{GIT} clone --recurse-submodules {project.root} .").check_returncode()
    return clone.run("generate", "--check").code == 0


@pytest.mark.parametrize(
    ("spec", "line", "said"),
    [
        (SPEC % ", targets: [env, script]", "", "not track 1 file that a fresh clone needs [untracked-file]\n"
         "  generated/launch/a.sh"),
        (SPEC.replace("name: a", "name: b") % "", "echo '*.env' > .gitignore; git add .", "git ignores 1"),
        (FROM_FILE % "a.txt", "echo 1 > specs/a.txt", "\n  specs/a.txt"),
        (FROM_FILE % "a.txt", "echo 1 > b.txt; ln -s ../b.txt specs/a.txt; git add specs", "\n  b.txt"),
        (FROM_FILE % "in/a", "mkdir b; echo 1 > b/a; git add b; ln -s ../b specs/in", "\n  specs/in\n"),
        (SPEC % ", targets: [x]", "mkdir templates; echo '{{ header }}' > templates/x.j2", "templates/x.j2"),
        (SPEC % "", "git mv specs real; ln -s real specs", "\n  specs\n"),
    ],
    ids=["new target", "ignored", "$file", "link's target", "link", "template", "linked specs"],
)  # fmt: skip
def test_the_hook_stops_what_a_clone_would_lack(hooked, module_project, spec, line, said):
    hooked.write("specs/a.yaml", spec.replace("serve: {model: m}, targets: [x]", "targets: [x]"))
    sh(hooked.root, line).check_returncode()
    assert hooked.run("generate").code == 0
    stopped = sh(hooked.root, "git commit -am change")
    assert (stopped.returncode, said in stopped.stderr) == (1, True), stopped.stderr
    sh(hooked.root, "git commit --no-verify -am change").check_returncode()
    assert not clone_passes(hooked, module_project)
    sh(hooked.root, "git add -f . && git commit -m rest").check_returncode()
    assert clone_passes(hooked, module_project)


@pytest.mark.parametrize(
    ("line", "passes"),
    [
        ("git add generated && git commit -m x specs", False),
        ("git add -N generated && git add specs && git commit -m x", False),
        ("git add -N generated && git commit -am x", True),
    ],
)
@pytest.mark.parametrize("worktree", [False, True])
def test_what_counts_is_the_commit_being_made(hooked, module_project, line, passes, worktree):
    if worktree:
        main, hooked = hooked, module_project()
        shell(main.root, "git", "worktree", "add", hooked.root)
    hooked.generate(SPEC % ", targets: [env, script]")
    done = sh(hooked.root, line)
    assert (done.returncode == 0, "[untracked-file]" not in done.stderr) == (passes, passes), done.stderr


def test_a_submodule_counts_as_it_is_pinned(hooked, module_project):
    shared = module_project()
    sh(shared.root, "git init -q; echo 1 > a.txt; git add .; git commit -m x").check_returncode()
    sh(hooked.root, f"{GIT} submodule add {shared.root} specs/shared").check_returncode()
    hooked.generate(FROM_FILE % "shared/a.txt")
    sh(hooked.root, "git commit -am x").check_returncode()
    for name in "a.txt", "new.txt":
        hooked.write(f"specs/shared/{name}", "2")
        hooked.generate(FROM_FILE % f"shared/{name}")
        assert "pinned commit lacks, or differs in, 1 file" in sh(hooked.root, "git commit -am x").stderr
    sh(hooked.root, "(cd specs/shared; git add .; git commit -m x); git commit -am x").check_returncode()


def test_files_outside_the_repository(hooked, module_project):
    outside = module_project().write("a.txt", "1")
    hooked.generate(FROM_FILE % f"../../{outside.parent.name}/a.txt")
    result = hooked.run("generate", "--check", "--tracked", "--format", "json")
    assert (result.code, result.json["ok"], result.json["problems"][0]["rule"]) == (
        1,
        False,
        "untracked-file",
    )
    hooked.generate(FROM_FILE % outside)
    result = hooked.run("generate", "--check", "--tracked")
    assert (result.code, "warning: only this machine may have 1 file" in result.err) == (0, True)


def test_when_git_is_asked(project, monkeypatch):
    isolate_git(monkeypatch)
    project.generate(SPEC % "")

    def statuses():
        return [
            project.run("generate", "--check", *more).code for more in ([], ["--tracked"], ["--no-tracked"])
        ]

    monkeypatch.setenv("PRE_COMMIT", "1")
    assert statuses() == [0, 2, 0]
    shell(project.root, "git", "init")
    assert statuses() == [1, 1, 0]
    monkeypatch.delenv("PRE_COMMIT")
    assert statuses() == [0, 1, 0]
