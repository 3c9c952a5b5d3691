"""The changes between two launch records: first in a plain start, then in each state of the switches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from launchspec.diffing.changes import ABSENT, Change, compare_data, same
from launchspec.resolve._layers.reader import VALUE_SECTIONS

Record = dict[str, Any]
Cases = list[dict[str, Any]]
State = tuple[tuple[str, str | None], ...]


def compare_launches(old: Record, new: Record) -> list[Change]:
    changes: list[Change] = []
    for section in VALUE_SECTIONS:
        before, after = old.get(section, {}), new.get(section, {})
        switched = {*old["switched"].get(section, ()), *new["switched"].get(section, ())}
        for key in sorted({*before, *after, *switched}):
            plain = list(_compare(section, key, before.get(key, ABSENT), after.get(key, ABSENT)))
            changes += plain
            if key in switched:
                changes += _compare_states(section, key, old, new, plain)
    # A record has no `gpu` where its launch names none.
    old, new = {"gpu": {}} | old, {"gpu": {}} | new
    others = {*old, *new} - {*VALUE_SECTIONS, "switched"}
    for field in sorted(others):
        changes += compare_data((field,), old.get(field, ABSENT), new.get(field, ABSENT))
    return changes


def _compare(section: str, key: str, old: Any, new: Any) -> Iterator[Change]:
    # One argument of vLLM's is never split, but a list of one item is recorded as that item.
    words = section in ("vars", "env") or isinstance(old, list) or isinstance(new, list)
    return compare_data((section, key), old, new, words)


def _compare_states(
    section: str, key: str, old: Record, new: Record, plain: list[Change]
) -> Iterator[Change]:
    """A key's changes in each state of the switches, but for those that a simpler state has shown."""
    before, after = _cases(old, section, key), _cases(new, section, key)
    # A switch that is gone has no state any more, and its removal is a change of its own.
    states = {tuple(sorted(case["when"].items())) for case in (*before, *after)}
    states = {state for state in states if state and all(name in new["switches"] for name, _ in state)}
    if not states or same(before, after):
        return
    # Where one side tells a switch's values apart, merely "on" is no state of that side.
    valued = {name for state in states for name, value in state if value is not None}
    states = {
        state for state in states if all(value is not None or name not in valued for name, value in state)
    }
    all_off: State = tuple(sorted({(name, "") for state in states for name, _ in state}))
    shown: list[tuple[State, str]] = [((), change.identity) for change in plain]
    for state in [(), *sorted(states, key=lambda state: (len(state), str(state)))]:
        for change in _compare(section, key, _value_in(before, state), _value_in(after, state)):
            if not any(seen == change.identity and set(simpler) <= set(state) for simpler, seen in shown):
                shown.append((state, change.identity))
                yield change._replace(when=state or all_off)


def _cases(record: Record, section: str, key: str) -> Cases:
    fixed = [{"when": {}, "value": record[section][key]}] if key in record.get(section, ()) else []
    cases: Cases = record["switched"].get(section, {}).get(key, fixed)
    return cases


def _value_in(cases: Cases, state: State) -> Any:
    """The value with the switches of `state` as it says, and the others off."""
    on = dict(state)
    for case in cases:
        if all(name in on and value in (None, on[name]) for name, value in case["when"].items()):
            return case.get("value", ABSENT)
    return ABSENT
