"""Whatever the parser claims to know is what the real reader finds."""

import os

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from envfile_readers import read_with_compose, read_with_docker, source_in_bash
from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.source import read_file
from launchspec.importer.draft import value_at_start
from launchspec.shell.env_dialects import DIALECTS, likely_readings, read_variables

pytestmark = pytest.mark.services

# Set FUZZ=100 to search a hundred times as long.
SCALE = int(os.environ.get("FUZZ", "1"))

ATOMS = st.sampled_from(
    [
        *"ab1 /:~#=,{}*é-\t",
        *("$A", "${B}", "$X", "${Y}", "$", "$$", "\\", "\\\\", "\\$", '\\"', "\\'", "\\n", "\\0101", "\\\n"),
        *("'", '"', "\n", " #", "$'a\\tb\\x41\\''"),
    ]
)
OPERATORS = st.sampled_from(["-", ":-", ":-", "+", ":+", ":=", "?", ":?"])
VALUES = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).map("".join),
        st.builds('"{}"'.format, inner),
        st.builds("'{}'".format, inner),
        st.builds("${{{}{}{}}}".format, st.sampled_from("ABXY"), OPERATORS, inner),
    ),
    max_leaves=6,
)
NAMES = st.sampled_from("ABC")
ASSIGNMENTS = st.builds("{}{}={}".format, st.sampled_from(["", "", "", "export ", " "]), NAMES, VALUES)
STATEMENTS = st.one_of(
    ASSIGNMENTS,
    ASSIGNMENTS,
    st.builds("{}+={}".format, NAMES, VALUES),
    st.builds("{}; {}".format, ASSIGNMENTS, ASSIGNMENTS),
    st.builds(
        'if [ -{} "${}" ]; then {}; fi'.format, st.sampled_from("nz"), st.sampled_from("AX"), ASSIGNMENTS
    ),
    st.builds('if [ -n "$Y" ]; then {}; else {}; fi'.format, ASSIGNMENTS, ASSIGNMENTS),
    st.builds(': "${{{}:={}}}"'.format, NAMES, VALUES),
    st.builds("{} {}".format, st.sampled_from(["unset", "export", "readonly"]), NAMES),
    st.sampled_from(["set -a", "# note", ""]),
)
ENVIRONMENTS = st.dictionaries(st.sampled_from("XY"), st.sampled_from(["", "x", "x y"]))


def claims(text, dialect, environment):
    """The values that the parser is sure of, or None where it has none."""
    try:
        scope = DIALECTS[dialect](SourceFile("f", text))
        if scope.effects or any(isinstance(entry.value, SpecError) for entry in scope.entries.values()):
            return None
        found = {name: value_at_start(entry.value, environment) for name, entry in scope.entries.items()}
    except (SpecError, KeyError):
        return None
    return {name: value for name, value in found.items() if value is not None}


def stops(text):
    """A required variable may stop the reader, though a later line replaces the value that needed it."""
    return "?" in text


@settings(max_examples=250 * SCALE)
@given(st.lists(STATEMENTS, min_size=1, max_size=3).map("\n".join), ENVIRONMENTS)
@example("A=${X:-~/a}:~\nB=\"${Y:+ $Y}\"'$A'\\ \\\nc", {"Y": "y"})
@example("B=${A:=$$}; B=a", {})
@example("A+=${A:=a}", {})
@example('B="${A-\'}"\nB=a', {})
@example('if [ -n "$X" ]; then B=a; fi\nif [ -n "$Y" ]; then B=b; fi', {})
@example('if [ -z "$X" ]; then A=a; fi', {"X": "x"})
def test_against_bash(text, environment):
    environment = {"HOME": "/home/h", **environment}
    claimed = claims(text, "bash", environment)
    if claimed is not None:
        status, real, _ = source_in_bash(text, environment)
        if not (status and stops(text)):
            assert {**environment, **claimed} == real


@settings(max_examples=40 * SCALE)
@given(st.lists(ASSIGNMENTS, min_size=1, max_size=2).map("\n".join), ENVIRONMENTS)
@example('A: a b #c\nB="\\0101\\n\\$A$$ $A"\nC=\'it\\\'s\'\nX\nD=${Y:-{"a":{"b":1}}}', {"X": "x"})
def test_against_compose(text, environment):
    claimed = claims(text + "\n", "compose", environment)
    if claimed is not None:
        real = read_with_compose(text + "\n", environment)
        if not (real is None and stops(text)):
            assert claimed == real


@settings(max_examples=20 * SCALE)
@given(st.lists(ASSIGNMENTS, min_size=1, max_size=2).map("\n".join), ENVIRONMENTS)
@example('A="a b" # c \n\t# note\nX\nY\nB=$A', {"X": "x"})
def test_against_docker(text, environment):
    assert claims(text, "docker", environment) == read_with_docker(text, environment)


@settings(max_examples=300 * SCALE)
@given(
    st.lists(
        st.one_of(
            STATEMENTS,
            st.sampled_from(
                [
                    "if",
                    "then",
                    "fi",
                    "case",
                    "in",
                    "esac",
                    "for",
                    "do",
                    "done",
                    "{",
                    "}",
                    "(",
                    ")",
                    ";;",
                    ";",
                    "&&",
                    "|",
                    "&",
                    "<",
                    "<<",
                    "[[",
                    "]]",
                    "f()",
                    "`",
                    "$(",
                    "${",
                    "!",
                ]
            ),
            st.sampled_from(" \n"),
            st.text(max_size=3),
        )
    ).map(" ".join)
)
def test_any_text_gives_values_or_a_placed_error(text):
    for dialect in None, *DIALECTS:
        try:
            places = [found.at for found in read_variables(SourceFile("f", text), dialect).values()]
        except SpecError as error:
            places = [problem.positions[0] for problem in error.problems]
        assert all(1 <= at.line <= text.count("\n") + 1 and at.column >= 1 for at in places)


@pytest.mark.parametrize("dialect", ["bash", "compose"])
def test_real_files(shared_data, dialect):
    environment, compared = {"HOME": "/home/h"}, 0
    for path in (shared_data / "launch/env").iterdir():
        file = read_file(path)
        scope = likely_readings(file).get(dialect)
        if scope:
            claimed = {
                name: value_at_start(entry.value, environment) for name, entry in scope.entries.items()
            }
            if dialect == "bash":
                real = source_in_bash(file.text, environment)[1]
            else:
                real = read_with_compose(file.text, environment)
            real.pop("HOME", None)
            assert {name: value for name, value in claimed.items() if value is not None} == real, path.name
            compared += 1
    assert compared >= 7
