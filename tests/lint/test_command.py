"""The command: its paths, its report and its exit status."""

import os

import pytest

from launchspec.catalog.store import releases
from lint_runs import lint, pod, problems

WRONG = "vllm serve m --max-modle-len 1\n"


def test_a_folder_is_searched_and_no_file_stops_the_rest(project):
    files = {
        "a/broken.yaml": "image: vllm\n  args: [",
        "a/other.yaml": "a: [",
        "a/binary.sh": b"\0\xff vllm",
        "a/deep.sh": "(" * 500 + "vllm serve m",
        "a/.hidden/start": f"#!/bin/sh\n{WRONG}",
        "a/empty.yaml": "",
        "a/notes.txt": WRONG,
        "a/.git/hook.sh": WRONG,
        "a/venv/pyvenv.cfg": "",
        "a/venv/bin/a.sh": WRONG,
    }
    for name, text in files.items():
        project.write(name, text)
    os.symlink("gone", project.root / "a/link.yaml")
    os.symlink(".", project.root / "a/loop")
    os.mkfifo(project.root / "a/pipe.sh")
    result = project.run("lint", "a", "a/.hidden/start")
    assert result.code == 1
    assert "a/.hidden/start:2:14" in result.err
    assert result.out.splitlines() == [
        "1 vLLM start in 1 of 8 files: 5 errors, 0 warnings",
        f"Checked 1 start of no known release against {releases()[-1]}; see --vllm.",
        "Not understood, in whole or in part (--allow not-understood accepts that):",
        *("  a/broken.yaml", "  a/deep.sh", "  a/link.yaml", "  a/pipe.sh"),
    ]


def test_with_known_kinds_named_files_are_taken_as_in_a_folder(project):
    files = {"a.sh": WRONG, "run.v2": f"#!/bin/sh\n{WRONG}", "notes.txt": WRONG, "other.yaml": "a: ["}
    assert len(lint(project, files)["problems"]) == 4
    report = lint(project, files, "--known-kinds")
    assert [one["file"] for one in report["found"]] == ["a.sh", "run.v2"]
    assert report["problems"] == project.run("lint", ".", "--format", "json").json["problems"]


def test_it_runs_nothing(project):
    lint(project, {"a.sh": "touch ran\nvllm serve $(touch ran) `touch ran`\neval 'touch ran'"})
    assert os.listdir(project.root) == ["a.sh"]


@pytest.mark.parametrize(
    "script",
    [
        "A='--port 1'\n" + 'A="$A $A"\n' * 200 + "vllm serve m $A",
        "A='--port 1'\n" + 'if x; then A="$A $A"; else A="--seed 1 $A"; fi\n' * 200 + "vllm serve m $A",
        "f() { vllm serve m; f; g; g; }\ng() { f; f; }\nf",
        "C='eval $C; vllm serve m'\neval $C",
    ],
    ids=["doubling", "branching", "recursion", "eval"],
)
def test_a_script_that_expands_without_end_is_given_up(project, script):
    report = lint(project, {"a.sh": script, "b.sh": WRONG})
    assert problems(report)[-1] == ("unknown-flag", 1)
    # The recursion is followed to its end.
    assert report["not_understood"] == ([] if script.startswith("f()") else ["a.sh"])


def test_found_has_each_start_with_its_release(project):
    report = lint(project, {"a.yaml": pod("args: [m]"), "b.sh": "cd x\nvllm serve m $MORE"})
    assert [tuple(one.values()) for one in report["found"]] == [
        ("a.yaml", 7, "0.25.0", "0.25.0", "Pod", True),
        ("b.sh", 2, None, releases()[-1], "script", False),
    ]


def test_annotations_under_github_actions(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    project.write("a.sh", WRONG)
    assert "::error file=a.sh,line=1,col=14,title=launchspec::" in project.run("lint", "a.sh").err


def test_strict_allow_and_extra(project):
    files = {"a.sh": "VLLM_OWN=1 vllm serve m --own-flag"}
    assert lint(project, files)["code"] == 1
    assert lint(project, files, "--extra", "own-*")["code"] == 0
    assert lint(project, files, "--allow", "unknown-flag", "--strict")["code"] == 1
    assert lint(project, files, "--allow", "unknown-flag", "--extra", "VLLM_OWN", "--strict")["code"] == 0


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        (["b.sh"], "unreadable-file"),
        (["--vllm", "0.1"], "unknown-release"),
        (["--allow", "unknown-flags"], "bad-allow"),
        (["--preflight"], "usage"),
        (["--preflight", "--gpu", "Z9"], "bad-gpu"),
    ],
)
def test_bad_usage_exits_2(project, arguments, rule):
    report = lint(project, {"a.sh": WRONG}, *arguments)
    assert (report["code"], [one["rule"] for one in report["problems"]]) == (2, [rule])


def test_preflight_is_not_asked_what_it_cannot_tell(project):
    files = {"a.sh": f"{WRONG}vllm serve m $MORE\nvllm serve $MODEL\n"}
    report = lint(project, files, "--preflight", "--gpu", "H100")
    assert [(one["name"], one["verdict"]) for one in report["launches"]] == [
        ("a.sh:1", "refused"),
        ("a.sh:2", "unknown"),
        ("a.sh:3", "unknown"),
    ]
    assert problems(report)[1:] == [("start-unknown", 2), ("start-unknown", 3)]


def test_a_start_that_preflight_cannot_try_fails_unless_that_is_allowed(project):
    files, options = {"a.sh": "vllm serve /no/model\n"}, ("--preflight", "--gpu", "H100")
    report = lint(project, files, *options)
    assert (report["code"], report["problems"][0]["hint"]) == (
        1,
        "name its config with --model-config NAME=PATH; to accept that, pass --allow start-unknown",
    )
    assert lint(project, files, *options, "--allow", "start-unknown")["code"] == 0
