import pytest

from launchspec.base.late_text import Variable
from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.source import decode, read_file
from launchspec.shell.env_dialects import likely_readings, read_variables

HOME = Variable("HOME", "")


def values(text, dialect=None, take=None):
    return {name: found.parts for name, found in read_variables(SourceFile("f", text), dialect, take).items()}


def refusal(text, dialect=None, take=None):
    with pytest.raises(SpecError) as caught:
        values(text, dialect, take)
    problem = caught.value.problems[0]
    return f"{problem.positions[0]} {problem.message}; {problem.hint}"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("A=8888", ("8888",)),
        ("A=", ()),
        (r'A="-v \$HOME/x"', ("-v $HOME/x",)),
        ("export A='x y'", ("x y",)),
        ("A=a b", ("a b",)),
        ("A=8.0;9.0", ("8.0;9.0",)),
        ("A=http://h/?a=1&b=2", ("http://h/?a=1&b=2",)),
        ("A=<HEAD_IP>", ("<HEAD_IP>",)),
        ("A = 1", ("1",)),
        ("A=1   # why", ("1",)),
        ('A=--flag {"a":1,"b":2}', ('--flag {"a":1,"b":2}',)),
        (r"A='a'\''b'", ("a'b",)),
        ("A=${HOME}/x", (HOME, "/x")),
        ("export A=~/x:~/y", (HOME, "/x:", HOME, "/y")),
        ("A=${X-3}", (Variable("X", "3"),)),
        ("A=${X:-3}", (Variable("X", "3", True),)),
        ("A=${X:?set it}", (Variable("X", None, True),)),
        ("B=1\nA=${B:-2}$B", ("11",)),
        (': "${A:=3}"', (Variable("A", "3", True),)),
        ('if [ -z "$A" ]; then A=3; fi', (Variable("A", "3", True),)),
        ("set -euo pipefail\nA=a\nA+=b", ("ab",)),
        ("A=$$HOME", ("$HOME",)),
    ],
)
def test_ordinary_files_need_no_dialect(text, parts):
    assert values(text)["A"] == parts


def test_order_positions_and_exports():
    found = read_variables(SourceFile("f", "# about\nB=1\n  export A=2\nC=3\nset -a\nD=4\nexport B\n"))
    assert [(name, str(one.at), one.exported) for name, one in found.items()] == [
        ("B", "f:2:1", True),
        ("A", "f:3:10", True),
        ("C", "f:4:1", False),
        ("D", "f:6:1", True),
    ]


@pytest.mark.parametrize("dialect", [None, "bash", "compose", "docker"])
def test_windows_line_ends_and_byte_order_mark(dialect):
    file = decode("f", b"\xef\xbb\xbfPORT=8888\r\n\r\nB=2\r\n")
    assert read_variables(file, dialect)["PORT"].parts == ("8888",)


@pytest.mark.parametrize(
    ("line", "readings"),
    [
        ('A={"a":1}', """'{a:1}' in bash, but '{"a":1}' in compose"""),
        ("A=~/x", "'${HOME-}/x' in bash, but '~/x' in compose"),
        ("A=pa$word", "'pa${word-}' in bash, but 'pa$word' in docker"),
        ("A=1 B=2", "'1' in bash, but '1 B=2' in compose"),
    ],
)
def test_doubt_shows_both_readings(line, readings):
    message = refusal(f"Z=1\n{line}\n")
    assert message.startswith(f"f:2:1 cannot tell the dialect of f: A is {readings}; set dialect: bash or")
    assert values(f"Z=1\n{line}\n", take=["Z"]) == {"Z": ("1",)}


@pytest.mark.parametrize(
    ("text", "dialect", "expected"),
    [
        ("A=$(hostname)", None, "f:1:3 $(...) runs a command"),
        ("A=1\nB=`id`", None, "f:2:3 `...` runs a command"),
        ("export A=$((1 + 2))", None, "f:1:10 $((...)) computes a value"),
        ("export A=${B%/*}", None, "f:1:10 this form of ${...} needs the running shell"),
        ("export A=$RANDOM", None, "f:1:10 $RANDOM is known only to the running shell"),
        ("A=(a b)", "bash", "f:1:1 this is an array"),
        ("A=1\nsource other.env", None, "f:2:1 this is a command"),
        ("A=a b", "bash", 'f:1:5 bash would run "b" as a command'),
        ('export A={"a":1,"b":2}', "bash", "f:1:8 bash expands these braces"),
        ("A=<HEAD_IP>\n", "bash", "f:1:12 bash cannot read this: expected a word"),
        ('A=1\nB="open', None, 'f:2:3 bash cannot read this: the closing " is missing'),
        ("A=${X:+y}", None, "f:1:1 how A is set depends on whether X is empty"),
        ("A=${", "compose", "f:1:3 Compose cannot read this ${...}"),
        ("A= # none", "compose", "f:1:4 this looks like a comment after an empty value"),
        ("export A=1", "docker", "f:1:1 Docker cannot read this"),
        ("A=" + "x" * 70_000, "docker", "f:1:1 Docker cannot read this: the line is longer than 64 KiB"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_refusals_name_line_and_reason(text, dialect, expected):
    assert refusal(text, dialect).startswith(expected)


@pytest.mark.parametrize(
    "line",
    [
        "B=$(date +%s)",
        "echo starting >&2",
        "B=(x y)",
        'case "$B" in x) ;; *) echo no; return 1 ;; esac',
        "for n in 1 2; do B=$n; done",
        "cat <<END\nA=3\nEND",
        "f() { A=3; }",
        "(A=3)",
        "if command -v x; then B=1; fi",
    ],
)
def test_take_passes_over_lines_that_cannot_matter(line):
    assert values(f"A=1\n{line}\nC=2\n", take=["C", "A", "ABSENT"]) == {"A": ("1",), "C": ("2",)}


@pytest.mark.parametrize(
    "line",
    [
        ". other.env",
        'eval "$B"',
        "if test -f x; then A=3; fi",
        "for A in 1 2; do :; done",
        "read -r A < file",
        "printf -v A x",
        "((A++))",
        "B=$((A += 1))",
        "f() { A=3; }; f",
        "test -f x && return; A=2",
        "declare -i A; A=1+1",
        "declare -n B=A; B=2",
        "A=$(id); A=${A}x",
    ],
)
def test_take_refuses_lines_that_might_matter(line):
    assert refusal(f"export A=1\n{line}\n", take=["A"]).startswith("f:2:")


def test_a_sourced_file_might_set_what_is_taken():
    assert values(". other.env\nA=1", take=["A"]) == {"A": ("1",)}
    assert refusal(". other.env\nA=1", take=["A", "B"]).startswith("f:1:1 this is a command")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A=xx\n" + "A=$A$A\n" * 60, "expand to more than 32 MiB"),
        ("A=$X\n" + "A=$A$A\n" * 60, "expand to more than 32 MiB"),
        ("export A=" + "${B:-" * 5000 + "}" * 5000, "nested more than 40 levels"),
        ("export A=" + "$(" * 5000, "nested more than 40 levels"),
        ("if a; then " * 5000, "nested more than 40 levels"),
    ],
    ids=["doubling", "doubling variables", "defaults", "substitutions", "conditions"],
)
def test_runaway_files_are_refused(text, expected):
    assert expected in refusal(text, "bash")


def test_dialects_of_real_files(shared_data):
    for path in (shared_data / "launch/env").iterdir():
        likely = likely_readings(read_file(path))
        assert ("compose" if path.name.startswith("bjk") else "bash") in likely, path.name
