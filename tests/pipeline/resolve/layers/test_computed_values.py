import pytest

from launchspec.pipeline.resolve.layers import run_command


def value_of(project, form, *options):
    project.write("specs/deep/a.yaml", f"kind: launch\nname: a\nvars:\n  A: {form}")
    result = project.run("show", "a", "--format", "json", *options)
    return result.json["vars"]["A"] if result.code == 0 else result.err


def test_a_file_is_relative_to_its_spec_and_loses_only_trailing_newlines(project):
    project.write("specs/deep/text.txt", b"\xef\xbb\xbf a $b\r\n{{ c }} \r\n\r\n")
    assert value_of(project, "{$file: text.txt}") == " a $b\n{{ c }} "
    assert 'did you mean "text.txt"?' in value_of(project, "{$file: txet.txt}")


def test_a_command_runs_once_in_the_specs_folder_without_a_shell(project):
    form = "{$command: [sh, -c, 'echo run >> log; echo \"$1\"; echo', sh, '$HOME; *']}"
    assert value_of(project, f"{form}\n  B: {form}", "--allow-commands") == "$HOME; *"
    assert project.read("specs/deep/log") == "run\n"


def test_no_command_runs_unless_allowed(project):
    assert "--allow-commands" in value_of(project, "{$command: [touch, ran]}")
    assert not (project.root / "specs/deep/ran").exists()


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("{$command: [sh, -c, 'echo sorry >&2; exit 3']}", "it said: sorry"),
        ("{$command: [no-such-program]}", 'cannot run "no-such-program"'),
        ("{$command: ls -l}", "there is no shell"),
        ("{$command: ['yes']}", "prints more than 16 MiB"),
        ("{$command: [printf, '\\377']}", "is not UTF-8"),
        ("{$file: /dev/zero}", "not a regular file"),
        ("{$fiel: x}", 'did you mean "$file"?'),
        ("{$ref: x}", "$literal"),
        ("{$literal: 1, other: 2}", "must be the only key"),
        ("{$expand: $HOME/x}", "cannot read '$HOME/x'"),
        ("{$expand: '${A:-${B}'}", "$expand cannot read '${A:-${B}'"),
        ("{$expand: '${A/x/y}'}", "cannot read"),
    ],
)
def test_faulty_forms(project, form, message):
    error = value_of(project, form, "--allow-commands")
    assert message in error
    assert "specs/deep/a.yaml:4:" in error


def test_a_command_that_hangs_is_stopped_with_its_children(project, monkeypatch):
    monkeypatch.setattr(run_command, "TIMEOUT_SECONDS", 0.2)
    assert "did not finish" in value_of(
        project, "{$command: [sh, -c, 'sleep 600 & sleep 600']}", "--allow-commands"
    )


def test_expand_runs_nothing(project):
    assert value_of(project, "{$expand: '$(id) `id` ${A}'}") == "$(id) `id` ${A}"


def test_aliases_cannot_repeat_a_large_file_without_end(project):
    project.write("specs/f", b"x" * 2**20)
    spec = f"kind: launch\nname: a\nvars: {{A: [&f {{$file: f}}{', *f' * 10_000}]}}"
    assert "more than 256 MiB of text in all" in project.refuse(spec)
