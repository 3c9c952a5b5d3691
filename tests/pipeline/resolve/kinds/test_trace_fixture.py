import json

import pytest

from launchspec.base.problems import SpecError
from launchspec.pipeline.resolve.kinds.trace_fixture import read_fixture
from trace_models import fixture_row, jsonl

FIRST = fixture_row(0, "a secret")


def refusal(text):
    with pytest.raises(SpecError) as caught:
        read_fixture("rows.jsonl", text.split("\n"))
    assert "secret" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("field", FIRST)
def test_a_missing_field_names_its_line(field):
    row = fixture_row(1, "a secret")
    del row[field]
    message = refusal(jsonl([FIRST, row]))
    assert f"lacks {field}" in message
    assert "rows.jsonl:2" in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "has no rows"),
        (
            jsonl([FIRST, FIRST | {"row_id": "10"}]),
            "row_id 10 is used twice [bad-trace]\n  rows.jsonl:1:1\n  rows.jsonl:2:1",
        ),
        (jsonl([FIRST | {"output_length": 0}]), "output_length of row 10 must be a whole number, at least 1"),
        (jsonl([FIRST | {"output_length": True}]), "output_length of row 10 must be"),
        (jsonl([FIRST | {"row_id": "a/b"}]), "text without a slash"),
        (jsonl([FIRST | {"prompt": "\ud800"}]), "prompt of row 10 must be Unicode text"),
        (jsonl([FIRST]).replace('"turn"', '"Turn"'), 'it has "Turn": did you mean "turn"?'),
        (jsonl([FIRST])[:-9], "this line is not JSON"),
        (json.dumps([FIRST], indent=2), "one JSON object on each line"),
        ("[" * 100_000, "nests too deeply"),
    ],
)
def test_a_bad_fixture(text, message):
    assert message in refusal(text)


def test_blank_lines_other_fields_and_whole_floats_are_fine():
    row = FIRST | {"prompt": "one\u2028line", "parent_chat_id": 3.0, "hash_ids": [0.0], "timestamp": 1.5}
    (read,) = read_fixture("rows.jsonl", ["", json.dumps(row, ensure_ascii=False) + "\r", "  "])
    assert read == FIRST | {"prompt": "one\u2028line", "parent_chat_id": 3}
    assert str(read["parent_chat_id"]) == "3"
