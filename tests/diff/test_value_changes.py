import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchspec.diff.value_changes import compare_data

VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, "1", "", "a", "a b", "b a", "a  b", {"$expand": "${A} b"}]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=5,
)
WORDS = st.lists(st.sampled_from("abcd"), max_size=8)


@given(VALUES, VALUES, st.booleans())
def test_there_is_a_change_exactly_where_the_values_differ(old, new, words):
    differ = json.dumps(old, sort_keys=True) != json.dumps(new, sort_keys=True)
    assert bool(list(compare_data(("key",), old, new, words))) == differ


@given(WORDS, WORDS)
def test_words_gained_and_lost_add_up(old, new):
    old, new = ["shared", *old], ["shared", *new]
    changes = {change.kind: change for change in compare_data(("key",), " ".join(old), " ".join(new), True)}
    lost = changes["items-removed"].old if "items-removed" in changes else []
    gained = changes["items-added"].new if "items-added" in changes else []
    assert (Counter(lost), Counter(gained)) == (Counter(old) - Counter(new), Counter(new) - Counter(old))


@pytest.mark.parametrize("length", [3, 20_000])
def test_a_move_is_told_apart_from_an_addition(length):
    old = list(range(length))
    assert [c.kind for c in compare_data(("key",), old, [-1, *old])] == ["items-added"]
    assert [c.kind for c in compare_data(("key",), old, [-1, *old[1:], 0])] == ["items-added", "reordered"]
