import os
import shutil
import signal
import subprocess
import sys

import pytest

from release_project import commit, isolate_git, shell

SPEC = "kind: launch\nname: a\nvars: {A: 1}\n---\nkind: launch\nname: b\n"


def test_check_counts_what_it_verified(project):
    project.generate(SPEC)
    assert project.run("generate", "--check") == (0, "verified 2 files in generated\n", "")


def test_check_explains_each_kind_of_drift_and_writes_nothing(project):
    project.generate(SPEC)
    project.write("specs/a.yaml", SPEC.replace("A: 1", "A: 2").replace("name: b", "name: c"))
    result = project.run("generate", "--check")
    assert result.code == 1
    for line in (
        "stale: generated/launch/a.env (from specs/a.yaml:2): it differs from what the specs make",
        "-A=1",
        "+A=2",
        "missing: generated/launch/c.env (from specs/a.yaml:6): the specs make it, but it is not there",
        "orphaned: generated/launch/b.env: no spec makes it any more",
        "3 out of date. To fix: run `launchspec generate` and commit the result.",
    ):
        assert line in result.out.splitlines()
    states = [
        (drift["path"], drift["state"])
        for drift in project.run("generate", "--check", "--format", "json").json["drift"]
    ]
    assert states == [
        ("generated/launch/a.env", "stale"),
        ("generated/launch/c.env", "missing"),
        ("generated/launch/b.env", "orphaned"),
    ]
    assert sorted(os.listdir(project.root / "generated/launch")) == ["a.env", "b.env"]
    assert project.run("generate", "--check", "--out", "absent").code == 1
    assert not (project.root / "absent").exists()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda text: text.replace("\n", "\r\n"), "only its line ends differ"),
        (lambda text: text + "\n", "newline at its end"),
    ],
)
def test_invisible_drift_is_named(project, change, reason):
    project.generate(SPEC)
    project.write("generated/launch/a.env", change(project.read("generated/launch/a.env")).encode())
    assert reason in project.run("generate", "--check").out
    assert project.run("generate").code == project.run("generate", "--check").code == 0


def test_the_same_bytes_wherever_it_runs(project, repo):
    specs = shutil.copytree(repo / "specs", project.root / "some where/else")
    env = os.environ | {
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONHASHSEED": "7",
        "TZ": "Asia/Tokyo",
        "HOME": "/none",
    }
    command = [
        sys.executable,
        "-m",
        "launchspec",
        "generate",
        "--check",
        "--specs",
        specs,
        "--out",
        repo / "generated",
    ]
    done = subprocess.run(command, cwd="/", env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_annotations_under_github_actions(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.root))
    project.write("specs/x,y.yaml", 'kind: launch\nname: a\nbase: "100%"')
    assert (
        '::error file=specs/x%2Cy.yaml,line=3,col=7,title=launchspec::unknown base "100%25"%0A'
        in project.run("generate").err
    )
    assert project.run("generate").err.splitlines()[-1].endswith(" [unknown-name]")
    project.write("specs/x,y.yaml", "kind: launch\nname: a")
    assert (
        "line=2,col=7,title=launchspec::generated/launch/a.env: the specs make it"
        in project.run("generate", "--check").err
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("generat", 'did you mean "generate"?'),
        ("generate --out specs/out", "inside the specs folder"),
        ("generate --out specs/../file", "is a file"),
        ("", "usage:"),
    ],
)
def test_bad_usage(project, words, message):
    project.write("specs/a.yaml", SPEC)
    project.write("file", "")
    result = project.run(*words.split())
    assert (result.code, message in result.err) == (2, True)


def test_watch_regenerates_on_save_and_survives_errors(project):
    project.write("specs/a.yaml", "kind: launch\nname: a\nvars: {A: {$file: ../value.txt}}")
    project.write("value.txt", "1")
    command = ["timeout", "60", sys.executable, "-m", "launchspec", "generate", "--watch"]
    with subprocess.Popen(
        command, cwd=project.root, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as child:

        def until_idle():
            lines = []
            while not (line := child.stderr.readline()).startswith("watching"):
                assert line, lines
                lines.append(line)
            return "".join(lines)

        def save(path, text):
            project.write("draft", text).replace(project.root / path)
            return until_idle()

        until_idle()
        assert "unknown kind" in save("specs/new.yaml", "kind: lunch")
        assert save("specs/new.yaml", "{kind: launch, name: new}") == ""
        save("value.txt", "22")
        child.send_signal(signal.SIGTERM)
    assert "A=22" in project.read("generated/launch/a.env")
    assert (project.root / "generated/launch/new.env").exists()


def test_a_merge_conflict_in_generated_files_is_named_and_generated_away(project, monkeypatch):
    isolate_git(monkeypatch)
    spec = "{kind: launch, name: a, serve: {model: m%d}, targets: [env, script]}\n---\n"
    spec += '{kind: warmup, name: w, groups: {g: {kernel: "m:k", cases: [{N: %d}]}}}'
    project.write("specs/0.yaml", spec % (0, 0))
    first = commit(project)
    # Each side also renames the spec, so that the conflict starts above the header.
    for side in 1, 2:
        shell(project.root, "git", "switch", "-c", f"side{side}", first)
        (project.root / "specs/0.yaml").unlink()
        project.write(f"specs/{side}.yaml", spec % (side, side))
        commit(project)
    subprocess.run(["git", "merge", "side1"], cwd=project.root, capture_output=True)
    (project.root / "specs/1.yaml").unlink(missing_ok=True)
    project.write("specs/2.yaml", spec % (2, 2))
    assert project.read("generated/launch/a.env").startswith("<<<<<<< ")
    assert project.run("generate", "--check").out.count("it holds a merge conflict at line") == 3
    assert "[merge-conflict]" in project.run("warmup", "run", "w").err
    assert project.run("generate").code == project.run("generate", "--check").code == 0
