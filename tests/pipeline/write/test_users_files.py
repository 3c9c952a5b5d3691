"""No command removes or overwrites a file that launchspec did not write, unless it was named for that."""

import json
import shutil

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kernel_samples import L2NORM_KEY, choices, config
from launchspec.cli.main import COMMANDS

LAUNCH = "{kind: launch, name: a, vllm: 0.25.0, serve: {model: m}, targets: [env, script]}"
TABLES = """
{kind: launch, name: b}
---
{kind: warmup, name: %s, groups: {g: {kernel: "m:k", cases: [{N: 1}]}}}
---
kind: kernels
name: k
defaults: {kwargs: {}, num_warps: 4, num_stages: 3, num_ctas: 1}
devices: {"cuda:sm90": {models: {m: {kernels: {app.%s: [{key: [1]}]}}}}}
"""
# Each command, and the user's files that it was told to replace.
RUNS = {
    "init": [],
    "init --specs new": [],
    "generate": [],
    "generate --check": [],
    "generate --out .": [],
    "import old.env": [],
    "schema -o launchspec.schema.json": [],
    "schema --format rules -o notes.md": [],
    "upgrade --to 0.26.0 --write": [],
    "bundle -o b.tar.gz --allow-dirty": ["b.tar.gz"],
    "verify b.tar.gz": [],
    "bundle --oci pins --allow-dirty": [],
    "verify pins --unpack capture": [],
    "catalog build absent.whl -o pins/m/config.json": [],
    "kernels export choices.json pins --model org/model=m": [],
    "kernels export choices.json generated/fla/cuda-sm90 --model org/model=m": [],
    "warmup plan": [],
    "trace report capture": [],
    "trace size capture --overlay notes.md --budget 50%": [],
    "list": [],
    "show a": [],
    "explain a": [],
    "diff a b": [],
}
PLACES = [
    *("Makefile", ".gitattributes", ".pre-commit-config.yaml", "launchspec.schema.json", "notes.md"),
    *(
        "b.tar.gz",
        "capture/report.html",
        "launch/a.env",
        "warmup/w.json",
        "specs/old.yaml",
        "new/launches.yaml",
    ),
    *(f"pins/m/{name}" for name in ("config.json", "tokenizer.json", ".recorded")),
    *(f"generated/{name}" for name in ("notes.txt", "launch/a.env", "launch/b.env", "launch/mine.env")),
    *(f"generated/warmup/{name}.json" for name in ("w", "x", "mine")),
    *(
        f"generated/fla/cuda-sm90/m/{name}"
        for name in ("app.w.json", "app.x.json", "config.json", ".recorded")
    ),
]
STEPS = st.one_of(
    st.tuples(st.just("run"), st.sampled_from([*RUNS, *["generate"] * 8])),
    st.tuples(st.sampled_from(["put", "link"]), st.sampled_from(PLACES)),
    st.tuples(st.just("tables"), st.sampled_from(["w", "x", ""])),
)
EVERY_RUN = [("run", words) for words in RUNS]


def test_every_command_that_needs_no_model_is_tried():
    # The tests of these cover what they write.
    assert set(COMMANDS) - {words.split()[0] for words in RUNS} <= {"preflight", "lint", "lock", "record"}


def set_tables(project, name):
    project.write("specs/tables.yaml", TABLES % (name, name) if name else "{kind: launch, name: c}")


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(STEPS, min_size=8, max_size=20))
@example([*(("put", place) for place in PLACES), *EVERY_RUN])
@example([*(("link", place) for place in PLACES), *EVERY_RUN])
@example([*(("put", place) for place in PLACES if "x.json" in place), ("tables", "x"), ("run", "generate")])
def test_the_users_files_survive(module_project, repo, steps):
    pytest.importorskip("numpy")
    project = module_project()
    shutil.copytree(repo / "tests/stored/9ce3435/trace", project.root / "capture")
    theirs = {
        "old.env": "A=1\n",
        "choices.json": json.dumps(choices({"l2norm_fwd_kernel": [(L2NORM_KEY, config(BT=8))]})),
    }
    for path, text in theirs.items():
        project.write(path, text)
    project.write("specs/a.yaml", LAUNCH)
    set_tables(project, "w")
    assert project.run("generate").code == 0
    for number, (step, subject) in enumerate(steps):
        if step == "tables":
            set_tables(project, subject)
        elif step == "run":
            result = project.run(*subject.split())
            assert "usage:" not in result.err
            theirs = {path: text for path, text in theirs.items() if path not in RUNS[subject]}
            assert {path: project.read(path) for path in theirs} == theirs, subject
        else:
            theirs[subject] = f'{{"mine": {number}}}' if subject.endswith(".json") else f"# mine {number}\n"
            (project.root / subject).unlink(missing_ok=True)
            file = project.write(subject, theirs[subject])
            if step == "link":
                file.symlink_to(file.rename(project.root / f"elsewhere-{number}"))
