import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.yaml_reader import read_documents
from launchspec.base.yaml_tree import Real, spell


def read(text):
    return read_documents(SourceFile("a.yaml", text))


@pytest.mark.parametrize(
    "text",
    [
        "no",
        "on",
        "010",
        "12:30",
        "True",
        "NULL",
        "~",
        "0x10",
        "1_000",
        ".5",
        "1.",
        "+1",
        ".inf",
        "2026-01-01",
        "",
    ],
)
def test_what_json_would_not_spell_so_is_text(text):
    assert read(f"k: {text}") == [{"k": text}]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("1", int),
        ("-5", int),
        ("1.10", Real),
        ("1e3", Real),
        ("-0", Real),
        ("9" * 5000, Real),
        ("true", bool),
        ("null", type(None)),
    ],
)
def test_a_scalar_keeps_its_spelling(text, kind):
    plain, quoted, tagged = read(f"[{text}, '{text}', !!str {text}]")[0]
    assert (type(plain), spell(plain), quoted, tagged) == (kind, text, text, text)


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False, allow_infinity=False)
        | st.text("a\"\\\n:#é '"),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("ab: ", max_size=4), inner),
        max_leaves=12,
    )
)
def test_json_reads_as_json(data):
    assert json.dumps(read(json.dumps([data]))[0]) == json.dumps([data])


def test_positions_count_characters():
    (data,) = read("# é\né: [字, {b: long}]\n")
    assert [tuple(at[1:]) for at in (data.key_at("é"), data["é"].item_at(0), data["é"][1].value_at("b"))] == [
        (2, 1, 1),
        (2, 5, 1),
        (2, 12, 4),
    ]


def test_anchors_merge_keys_and_empty_documents():
    assert read("---\n# none\n---\na: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}\n---\n") == [
        {"a": {"p": 1, "q": 2}, "b": {"q": 3, "p": 1}}
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
DEEP_ALIASES = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))


@pytest.mark.parametrize(
    ("text", "message", "lines"),
    [
        ("a: 1\nb: 2\na: 3", 'duplicate key "a"', [1, 3]),
        ("1: a\n'1': b", 'duplicate key "1"', [1, 2]),
        (BOMB, "aliases expand to more than", [11]),
        (f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 100}]", "aliases expand to more than", [2]),
        ("a: &a [*a]", "no finished anchor", [1]),
        ("[" * 200_000, "nested more than 64", [1]),
        (DEEP_ALIASES, "nested more than 64", [64]),
        ("a: !!python/object/apply:os.system [id]", "tags", [1]),
        ("name: {{ x }}", "a key must be plain text", [1]),
        ("a:\n\tb: 1", "indent with spaces", [2]),
        ("a: 1\nb: 'x\n", "not valid YAML", [3, 2]),
        ("a: é\nb: \x1b", "not valid YAML", [2]),
        ("a: 1\n<<<<<<< HEAD\nb: 2\n=======\n", "merge conflict", [2]),
        ('a: "x\n<<<<<<< HEAD\nb\n=======\nc\n>>>>>>> side\n"', "merge conflict", [2]),
        ("```yaml\na: 1\n```", "Markdown fence", [1]),
        ("a:\xa01\nb: 2", "no-break space", [2]),
        ("a: {<<: 1}", "merges only mappings", [1]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_refusals(text, message, lines):
    with pytest.raises(SpecError) as caught:
        read(text)
    assert message in str(caught.value)
    assert list(dict.fromkeys(at.line for at in caught.value.problems[0].positions)) == lines
