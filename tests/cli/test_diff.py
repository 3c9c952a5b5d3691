import shutil

import pytest

from release_project import bundle, commit, edit, isolate_git, shell, start, unpack


@pytest.fixture
def release(project, monkeypatch):
    isolate_git(monkeypatch)
    return start(project)


def body(project, *argv):
    """The report without its title."""
    result = project.run("diff", *argv)
    assert result.code == 0, result.err
    return result.out.partition("\n\n")[2]


def change_much(project):
    project.write("specs/words.txt", "core probe net")
    edit(project, "specs/a.yaml", "name: plain\n", "name: plain\nenv: {NCCL_DEBUG: WARN}\n")
    project.write("specs/b.yaml", "kind: launch\nname: fresh\n")
    edit(project, "specs/tables.yaml", "{BT: 32}", "{BT: 8}")
    edit(project, "specs/tables.yaml", "prefills: [1, 2]", "prefills: [4, 1]")
    edit(project, "specs/tables.yaml", "tokens: 8", "tokens: 16")


MUCH = """\
Added 1 launch
  fresh

In 2 launches: pinned, plain
  vars.OVERLAYS: gains probe

In launch plain
  env.NCCL_DEBUG: added, WARN

In kernel folder fla/cuda-sm90/qwen
  l2norm_fwd_kernel[128,2].kwargs.BT: 32 -> 8
  used by pinned

In warmup table short
  groups.prefill.shared.tokens: 8 -> 16
  groups.prefill.cases: loses {"prefills": 2}
  groups.prefill.cases: gains {"prefills": 4}
  used by pinned
"""


def test_a_revision_against_the_working_tree_and_against_another(release):
    change_much(release)
    expected = MUCH + "\nIn bundle prod\n  launches: gains fresh\n"
    assert body(release, "HEAD") == expected
    commit(release)
    release.write("specs/a.yaml", "broken: [")
    assert body(release, "HEAD~1", "HEAD") == body(release, "HEAD~1..") == expected
    assert "Removed 1 launch\n  fresh\n" in body(release, "HEAD", "HEAD~1")


def test_two_bundles_give_release_notes_without_the_specs(release):
    bundle(release, to="old.tar.gz")
    change_much(release)
    head = commit(release)
    top = unpack(bundle(release, "--version", "1.1", to="new.tar.gz"), release.root / "opt")
    for folder in "specs", "generated", ".git":
        shutil.rmtree(release.root / folder)
    assert body(release, "old.tar.gz", "new.tar.gz") == body(release, "old.tar.gz", top) == MUCH
    notes = release.run("diff", "old.tar.gz", "new.tar.gz", "--format", "markdown").out
    assert notes.startswith(f"## Release notes: `prod 1.1` (`commit {head[:12]}`), since `prod 1.0`")
    assert "### In 2 launches: `pinned`, `plain`\n\n- `vars.OVERLAYS`: gains `probe`\n" in notes
    (top / "launch/plain.env").write_text("")
    assert (
        "was changed after it was packed (changed: launch/plain.env)"
        in release.run("diff", "old.tar.gz", top).err
    )


def test_json_and_the_exit_status(release):
    assert release.run("diff", "HEAD", "--exit-code").code == 0
    assert release.run("diff", "HEAD", "--format", "json").json["same"] is True
    edit(release, "specs/a.yaml", "tokens: 2", "tokens: 3")
    assert release.run("diff", "HEAD", "--exit-code").code == 1
    result = release.run("diff", "HEAD", "--format", "json")
    assert (result.code, result.json["same"], result.json["of"]) == (0, False, "revisions")
    path = ["serve", "speculative-config", "num_speculative_tokens"]
    change = {"path": path, "change": "changed", "old": 2, "new": 3, "when": {}}
    assert result.json["groups"] == [
        {
            "kind": "launch",
            "state": "changed",
            "names": ["pinned", "plain"],
            "changes": [change],
            "used_by": [],
        }
    ]


def test_a_change_in_a_large_matrix_stands_once(release):
    options = ", ".join(f"n{number}: {{}}" for number in range(300))
    release.write(
        "specs/b.yaml", "kind: launch\nname: 'm-{{ n }}'\nbase: qwen\nmatrix: {n: {" + options + "}}"
    )
    commit(release)
    edit(release, "specs/a.yaml", "b968826d", "c0ffee")
    heading, line, _, note = body(release, "HEAD").splitlines()
    assert note.endswith(" more, because of serve.revision")
    assert heading.startswith("In 302 launches: m-n0, ")
    assert heading.endswith(" and 282 more")
    assert line == "  serve.revision: b968826d -> c0ffee"


def test_three_dots_leave_out_what_the_other_branch_did(release):
    shell(release.root, "git", "branch", "topic")
    release.write("specs/words.txt", "core")
    commit(release)
    assert "gains net" in body(release, "main..topic")
    assert body(release, "main...topic") == "No differences in meaning.\n"


def test_a_moved_spec_changes_only_the_text(release):
    (release.root / "specs/a.yaml").rename(release.root / "specs/moved.yaml")
    report = release.run("diff", "HEAD", "--format", "json").json
    assert (report["same"], report["reworded"]) == (True, ["pinned", "plain"])
    assert "the generated text of 2 launches differs" in body(release, "HEAD")


def test_a_changed_template_is_a_change(release):
    release.write("templates/env.j2", "{{ header }}\n")
    assert body(release, "HEAD").startswith("Added 1 template\n  env.j2\n")
    commit(release)
    bundle(release, to="old.tar.gz")
    release.write("templates/env.j2", "{{ header }}\nexport MORE=1\n")
    commit(release)
    assert body(release, "old.tar.gz", bundle(release)).startswith("In template env.j2\n  text: sha256:")


def test_two_launches_have_their_kernel_choices_compared(release):
    release.write("specs/b.yaml", "kind: launch\nname: other\nbase: qwen\nkernels: {model: other}\n")
    report = body(release, "pinned", "other")
    assert "  kernels.folder: fla/cuda-sm90/qwen -> fla/cuda-sm90/other\n  warmup: loses short\n" in report
    assert "  l2norm_fwd_kernel[128,1].kwargs.BT: 16 -> 64\n" in report
    assert "FLA_CONFIG_DIR" not in report


def test_a_command_runs_only_when_allowed_and_the_report_says_what_it_means(release):
    edit(release, "specs/a.yaml", "{$file: words.txt}", "{$command: [sh, -c, 'touch ../ran; cat words.txt']}")
    commit(release, "--allow-commands")
    edit(release, "specs/a.yaml", "{$command: [sh, -c, 'touch ../ran; cat words.txt']}", "core net")
    (release.root / "ran").unlink()
    for argv in ["HEAD"], ["HEAD~1", "HEAD"]:
        result = release.run("diff", *argv)
        assert result.code == 2
        assert "HEAD:specs/a.yaml:4" in result.err
    assert not (release.root / "ran").exists()
    assert "they give today's output and not that revision's" in body(release, "HEAD", "--allow-commands")
    assert "$command" not in body(release, "HEAD~1", "--allow-commands")


def test_a_revision_from_before_the_specs(project, monkeypatch):
    isolate_git(monkeypatch)
    shell(project.root, "git", "init", "-q")
    shell(project.root, "git", "commit", "-qm", "Start", "--allow-empty")
    assert "neither revision has specs" in project.run("diff", "HEAD", "HEAD").err
    project.write("specs/a.yaml", "kind: launch\nname: a\n")
    assert (
        body(project, "HEAD")
        == "Added 1 launch\n  a\n\nNote: the old revision has no specs in that folder.\n"
    )


def test_names_of_both_launches_and_branches_need_as(release):
    for name in "plain", "pinned":
        shell(release.root, "git", "branch", name)
    assert "pass --as launches or --as revisions" in release.run("diff", "plain", "pinned").err
    assert body(release, "plain", "pinned", "--as", "revisions") == "No differences in meaning.\n"
    assert "warmup: gains short" in body(release, "plain", "pinned", "--as", "launches")


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        (["plain", "pined"], 'did you mean "pinned"?'),
        (["plain", "x"], "choose from: pinned, plain"),
        (["plain"], "name two launches"),
        (["plain", "HEAD"], "plain is a launch, and HEAD is a git revision"),
        (["HEAD", "b.tar.gz"], "HEAD is a git revision, and b.tar.gz is a bundle"),
        (["a.tar.gz", "b.tar.gz"], "a.tar.gz: No such file"),
        (["HEAD~9"], '"HEAD~9" is not a launch, git revision or bundle'),
        (["HEAD~9"], "in a shallow clone"),
        (["specs/a.yaml", "specs/tables.yaml"], "it is a path: name a launch"),
        (["HEAD..nowhere"], '"nowhere" is not a git revision'),
        (["plain", "HEAD", "--as", "launches"], 'unknown launch "HEAD"'),
    ],
)
def test_bad_operands(release, argv, words):
    result = release.run("diff", *argv)
    assert result.code == 2
    assert words in result.err


def test_the_hint_names_the_cause(project, monkeypatch):
    isolate_git(monkeypatch)
    project.write("specs/a.yaml", "kind: launch\nname: a\nnodes: {first: {}, second: {}}\n")
    assert "specs is in no git repository with a commit" in project.run("diff", "HEAD").err
    assert "name one of its nodes: a.first, a.second" in project.run("diff", "a", "a.first").err
