import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from launchspec.base.problems import Position, SourceFile
from launchspec.base.yaml_reader import read_documents
from launchspec.base.yaml_tree import Real, map_leaves, spell
from launchspec.edit.yaml_writer import Inline, block, document, inline
from launchspec.importer.spec_file import IN_BASE, Line, Spec, format_spec

MISREAD = [
    "yes",
    "on",
    "N",
    "~",
    "",
    "010",
    "0o7",
    "1e3",
    ".5e3",
    "1:30",
    "1_0",
    "1.10",
    "2026-01-01",
    "<<",
    "=",
    "tRUE",
    "None",
]
PIECES = [*" \n\t\r\0\x1b\x85\xa0\u2028\ufeff😀é#:?-,'\"\\{]|&*!%a", "---", "...", "word " * 40]
texts = (
    st.sampled_from(MISREAD)
    | st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
    | st.lists(st.sampled_from(["a", "  b", "\tc", "# d", "---", ""]), max_size=4).map("\n".join)
    | st.text(st.characters(codec="utf-8"), max_size=4)
)
scalars = texts | st.none() | st.booleans() | st.integers() | st.sampled_from(["1.10", "-0.50"]).map(Real)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def spelled(data):
    return map_leaves(data, lambda leaf: (isinstance(leaf, str), spell(leaf)))


def read(text):
    [data] = read_documents(SourceFile("a.yaml", text))
    return data


@settings(max_examples=150)
@given(st.lists(values, min_size=1, max_size=2) | st.dictionaries(texts, values, min_size=1, max_size=2))
@example([[[], {}], [["a\nb"], {"a": "a\nb\n"}]])
def test_every_layout_reads_back_unchanged(data):
    for lines in [inline(data)], block(data), block(data, lambda *_: True), block(data, lambda *_: False, 9):
        text = "\n".join(lines) + "\n"
        assert spelled(read(text)) == spelled(data), text
        assert yaml.safe_load(text) == data, text
        assert YAML(typ="safe", pure=True).load(text) == data, text


@pytest.mark.parametrize("text", [*MISREAD, "8000:80", "1,024", "."])
def test_what_an_editor_would_misread_is_quoted(text):
    assert block({text: text}) == [f'"{text}": "{text}"']


def test_the_layout():
    entry = Inline(key=[1, "bf16*"], kwargs={}, text='say "hi"', ratio=Real("1.10"))
    assert document({"a": {"entries": [entry], "b": [{"c": "x: y", "d": None}]}}, ["# One\nline."]) == (
        "# One line.\n"
        "a:\n"
        "  entries:\n"
        "    - {key: [1, bf16*], kwargs: {}, text: 'say \"hi\"', ratio: 1.10}\n"
        "  b:\n"
        '    - c: "x: y"\n'
        "      d: null\n"
    )


def test_a_long_mapping_is_broken_between_its_pairs_only():
    lines = block({"a": Inline(b="one two three", c=[1, 2, 3, 4, 5], d=1)}, wrap_after=9)
    assert lines == ["a: {b: one two three,", "    c: [1, 2, 3, 4, 5],", "    d: 1}"]


def test_an_imported_spec_keeps_its_comments_and_where_each_line_came_from():
    top, first, second = (Position(SourceFile("a.env", ""), line) for line in (1, 2, 3))
    lines = {
        ("env", "A"): Line("one\n\ntwo", first, ("# Above\u2028A.",), "# Beside A."),
        ("env", "B"): Line(IN_BASE, second, beside="# Beside B."),
    }
    text, origins = format_spec(Spec("launch", "a", top, lines=lines, footer=["# Last."]))
    assert list(zip(text.splitlines(), origins, strict=True)) == [
        ("kind: launch", top),
        ("name: a", top),
        ("", top),
        ("env:", first),
        ("  # Above A.", first),
        ("  A: |-  # Beside A.", first),
        ("    one", first),
        ("", first),
        ("    two", first),
        ("  # B is set in the base. Beside B.", second),
        ("", top),
        ("# Last.", top),
    ]


@pytest.mark.parametrize("text", ["tRUE", "None", "NaN", "inf"])
def test_text_that_serve_would_question_is_quoted(text):
    assert inline([text]) == f'["{text}"]'
