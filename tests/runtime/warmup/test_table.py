import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchspec_runtime.warmup.table import WarmupError, parse_table, read_table

pytestmark = pytest.mark.torch

# As format 1 was first written. It must stay readable.
FIRST = {
    "format": 1,
    "name": "t",
    "backends": [{"match": ["A", "B"], "run": ["ruled"]}, {"match": ["C"], "run": []}],
    "groups": [
        {"name": "ruled", "adapter": "a", "shared": {}, "cases": [{}], "guesses": []},
        {"name": "free", "kernel": "m:k", "shared": {"x": 1}, "cases": [{"n": 2}], "guesses": [{"n": 3}]},
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1_is_read(encoding):
    table = parse_table(json.dumps(FIRST, indent=1).replace("\n", "\r\n").encode(encoding), "t.json")
    assert [group.name for group in table.select(["C", "B"])] == ["free", "ruled"]
    (free,) = table.select(["C"])
    assert free == ("free", (({"x": 1, "n": 2}, False), ({"x": 1, "n": 3}, True)), None, "m:k", 0)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"format": 2, "other": 1}', "has format 2, and this runtime reads up to 1; upgrade"),
        (b"", "is not a warmup table"),
        (b"[" * 100_000, "is not a warmup table"),
        (json.dumps(FIRST | {"groups": []}).encode(), 'a rule runs "ruled"'),
    ],
    ids=["newer", "empty", "deep", "dangling"],
)
def test_other_files_are_refused_by_name(tmp_path, content, said):
    (tmp_path / "t.json").write_bytes(content)
    with pytest.raises(WarmupError, match=f"t.json.*{said}"):
        read_table(tmp_path / "t.json")


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@given(st.data(), st.sampled_from([None, True, 0, 1.5, "x", [], [[]], {}]))
def test_a_damaged_table_is_read_or_refused_and_never_crashes(data, junk):
    table = json.loads(json.dumps(FIRST))
    holder, key = data.draw(st.sampled_from(list(places(table))))
    holder[key] = junk
    try:
        groups = parse_table(json.dumps(table).encode(), "t.json").select(["A"])
    except WarmupError as error:
        assert str(error).startswith("t.json is not a warmup table")
    else:
        assert all(isinstance(case.parameters, dict) for group in groups for case in group.cases)
