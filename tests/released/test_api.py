"""Every name, signature, field, command and flag of the first release keeps working."""

import json
from pathlib import Path

import pytest

import released_api

# Never write it anew. Add a line for what a later release promises.
RELEASED = json.loads(Path(__file__).with_name("api.json").read_text())
NAMES = [key for key in RELEASED if ":" in key and "." not in key.partition(":")[2]]


def broken(today, keys):
    return [
        f"{key}: {reason}"
        for key in keys
        for reason in (released_api.breaks(RELEASED[key], today[key]) if key in today else ["it is gone"])
    ]


def test_functions_and_classes():
    today = {key: facts for name in NAMES for key, facts in released_api.describe(name).items()}
    assert len(NAMES) > 700
    assert broken(today, [key for key in RELEASED if ":" in key]) == []


def test_commands_and_flags():
    today = released_api.commands()
    assert broken(today, [key for key in RELEASED if ":" not in key]) == []
    released = {key.rpartition(" ")[0] for key in RELEASED if ":" not in key}
    required = [key for key in today.keys() - RELEASED.keys() if today[key]["required"]]
    assert [key for key in required if key.rpartition(" ")[0] in released] == []


def test_nothing_becomes_public_by_accident(repo):
    new = set(released_api.public_names(repo / "compiler", repo / "runtime")) - RELEASED.keys()
    assert not new, "start each name, its module or its folder with _, or promise it in api.json"


def released(a, b=1, *, c=None): ...


@pytest.mark.parametrize(
    ("today", "keeps"),
    [
        (lambda a, b=1, d=2, *, c=None, e=3: 0, True),
        (lambda a=0, b=1, *, c=None: 0, True),
        (lambda a, d=2, b=1, *, c=None: 0, False),
        (lambda a, b=2, *, c=None: 0, False),
        (lambda a, b, *, c=None: 0, False),
        (lambda x, b=1, *, c=None: 0, False),
        (lambda a, b=1: 0, False),
        (lambda a, b=1, *, c=None, e: 0, False),
        (3, False),
    ],
)
def test_the_comparison_tells_an_addition_from_a_break(today, keeps):
    was, now = map(released_api._describe_value, (released, today))
    assert (not list(released_api.breaks(was, now))) == keeps
