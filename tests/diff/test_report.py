import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from launchspec.diff.comparison import ChangeGroup, Comparison
from launchspec.diff.report import Diff, Side, as_markdown, as_text
from launchspec.diff.value_changes import Change

PIECES = [
    "`",
    "``",
    " ",
    "\n",
    "\r",
    "*",
    "_",
    "|",
    "\\",
    "<b>",
    "[a](b)",
    "@all",
    "# ",
    "&amp;",
    "\x1b",
    "\u202e",
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join)


def diff_of(text):
    changes = [
        Change(("env", text), "changed", text, {"$expand": text}, ((text, text),)),
        Change(("vars", "A"), "items-added", new=[text, text]),
    ]
    groups = [
        ChangeGroup("launch", "added", [text], [], []),
        ChangeGroup("warmup", "changed", [text], changes, [text]),
    ]
    return Diff("bundles", Side(text, text), Side(text), Comparison(groups, [text], []))


def outside_code(markdown):
    """What a CommonMark parser finds, but for the content of code spans."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    leaves = [leaf for token in tokens for leaf in token.children or [token]]
    return [(leaf.type, "" if leaf.type == "code_inline" else leaf.content) for leaf in leaves]


@given(TEXTS)
@example("```")
def test_in_markdown_users_text_stays_inside_code_spans(text):
    assert outside_code(as_markdown(diff_of(text))) == outside_code(as_markdown(diff_of("word")))


@given(TEXTS)
def test_users_text_adds_no_line_and_steers_no_terminal(text):
    lines = as_text(diff_of(text)).split("\n")
    assert len(lines) == as_text(diff_of("word")).count("\n") + 1
    assert all(line.isprintable() for line in lines)


@pytest.mark.parametrize("name", ["`a", "a``b", " a ", "<a>"])
def test_a_code_span_holds_the_exact_text(name):
    tokens = MarkdownIt().parse(as_markdown(diff_of(name)))
    assert tokens[1].children[1].content == name


def test_long_values_are_cut_to_where_they_differ():
    change = Change(("serve", "chat-template"), "changed", *(f"{'a' * 900}{x}{'b' * 900}" for x in "XY"))
    groups = [ChangeGroup("launch", "changed", ["a"], [change], [])]
    line = as_text(Diff("launches", Side("a"), Side("b"), Comparison(groups, [], []))).splitlines()[-1]
    assert "aXb" in line
    assert "aYb" in line
    assert len(line) < 700
