"""What holds for every command."""

import argparse
import re
import subprocess
import sys

import pytest

from generated_pages import actions_of
from launchspec.cli.main import COMMANDS, GROUPS, build_parser

LAUNCHES = "{kind: launch, name: a}\n---\n{kind: launch, name: b}\n---\n"
FAULTS = {
    "bad-warmup": """
        kind: warmup
        name: w
        groups:
          g:
            adapter: sparse_mla.prefill_metadata
            axes: {tokens: 8, default_window: 128, prefills: two, decodes: 0}
        """,
    "target-cannot-hold": "{kind: launch, name: c, env: {A: 1}, serve: {model: m}, targets: [serve]}",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_module(project, name):
    assert project.run(name, "--help").code == 0


def test_help_lists_each_command_in_exactly_one_group(project):
    assert [name for group in GROUPS.values() for name in group] == list(COMMANDS)
    shown = project.run("--help").out
    for heading, group in GROUPS.items():
        section = shown.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
        assert [line.split()[0] for line in section.splitlines()] == list(group)
    assert max(map(len, shown.splitlines())) <= 80


def subparsers(parser):
    for child in actions_of(parser).values():
        yield child
        yield from subparsers(child)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_action_and_argument_has_help(name):
    for parser in subparsers(build_parser(name)):
        assert 1 <= len(re.findall(r"\.( |$)", parser.description)) <= 3, parser.prog
        assert parser.format_help()
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                assert [choice.dest for choice in action._choices_actions if choice.help] == [*action.choices]
            else:
                assert action.help, (parser.prog, action.dest)
                if action.default and action.default != argparse.SUPPRESS:
                    assert "(default: " in action.help, (parser.prog, action.dest)


@pytest.mark.parametrize("name", [None, *COMMANDS])
def test_a_command_imports_no_other_command(name):
    code = f"import sys, launchspec.cli.main as cli; cli.build_parser({name!r}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    loaded = {module.removeprefix("launchspec.cli.").rstrip("_") for module in modules if ".cli." in module}
    assert loaded & COMMANDS.keys() == {name} - {None}


@pytest.mark.parametrize("name", ["kernels", "warmup", "trace", "catalog"])
def test_a_missing_or_unknown_action_is_bad_usage(project, name):
    for words, said in ([], "required: ACTION"), (["nothing"], "invalid choice: 'nothing'"):
        result = project.run(name, *words)
        assert (result.code, said in result.err) == (2, True)


@pytest.mark.parametrize("rule", FAULTS)
@pytest.mark.parametrize(
    "command", ["generate", "show a", "explain a", "list", "bundle -o b.tgz", "diff a b"]
)
def test_every_command_that_reads_launches_runs_the_same_checks(project, command, rule):
    project.write("specs/a.yaml", LAUNCHES)
    project.write("specs/fault.yaml", FAULTS[rule])
    result = project.run(*command.split(), "--format", "json")
    assert (result.code, {problem["rule"] for problem in result.json["problems"]}) == (2, {rule})


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("warmup run --jobs 0", "'0' is not a positive whole number"),
        ("warmup run --sliding-window x", "'x' is not a whole number from 0"),
        ("trace size t --experts 1000000001", "is not a whole number from 1 to 1000000000"),
    ],
)
def test_whole_numbers_have_bounds(project, words, said):
    result = project.run(*words.split())
    assert (result.code, said in result.err) == (2, True)


def test_a_system_error_reaches_json(project):
    project.write("specs/a.yaml", LAUNCHES)
    project.write("file", "")
    result = project.run("generate", "--out", "file/out", "--format", "json")
    assert (result.code, result.json["problems"][0]["rule"]) == (2, "system-error")
    assert result.err == "error: file/out: Not a directory [system-error]\n"


def test_a_standard_output_that_cannot_be_written_gives_no_traceback(project):
    command = [sys.executable, "-u", "-m", "launchspec", "catalog", "list", "--format", "json"]
    with project.write("read-only", "").open() as stdout:
        done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: Bad file descriptor [system-error]\n")


@pytest.mark.parametrize(
    ("redirection", "statuses"),
    [
        (">&-", [1, 0, 0]),
        ("2>&-", [1, 0, 0]),
        ("<&- >&- 2>&-", [1, 0, 0]),
        ("1<read-only 2<read-only", [2, 2, 2]),
    ],
)
def test_the_status_is_true_whatever_became_of_the_streams(project, redirection, statuses):
    project.write("specs/a.yaml", LAUNCHES)
    project.write("read-only", "")
    line = f'"$0" -m launchspec generate $1 {redirection}'
    found = [
        subprocess.run(["sh", "-c", line, sys.executable, option], cwd=project.root).returncode
        for option in ("--check", "", "--check")
    ]
    assert found == statuses


def test_a_second_specs_folder_is_refused(project):
    project.generate(LAUNCHES, "--specs", "specs", "--specs=specs")
    project.write("more/c.yaml", "{kind: launch, name: c}")
    for words in "generate --specs specs --specs more", "warmup plan --specs specs --spec=more":
        result = project.run(*words.split())
        assert (result.code, "--specs is given more than once: specs, more" in result.err) == (2, True)
    assert project.run("generate", "--check").code == 0


def test_any_other_replaced_value_gets_a_warning(project):
    result = project.generate(LAUNCHES, "--out", "a", "--out", "b")
    assert result.err == "warning: --out is given more than once: a, b [usage]\n  only the last counts\n"
    assert "--output is given more than once" in project.run("schema", "-o", "c", "--output", "d").err
    assert sorted(path.name for path in project.root.iterdir()) == ["b", "d", "specs"]


def test_a_missing_extra_is_one_line(project, monkeypatch):
    project.generate('{kind: warmup, name: w, groups: {g: {kernel: "m:k", cases: [{N: 1}]}}}')
    monkeypatch.setitem(sys.modules, "triton", None)
    result = project.run("warmup", "run", "w")
    assert (result.code, result.err.count("\n"), "launchspec[fla]" in result.err) == (2, 1, True)
