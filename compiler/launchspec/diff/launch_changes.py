"""Compare two launch records: first with default switches, then in each state of the switches."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

from launchspec.bundle.launch_records import Record
from launchspec.diff import old_bundles
from launchspec.diff.value_changes import ABSENT, Change, compare_data, same
from launchspec.pipeline.resolve.layers.reader import VALUE_SECTIONS

Cases = list[dict[str, Any]]
State = tuple[tuple[str, str | None], ...]  # the switches that are on, each with a value or None for any

# With more combinations than this, only the states that a case names are compared.
_MAX_STATES = 4096


def compare_launches(old: Record, new: Record) -> list[Change]:
    old, new = old_bundles.comparable(old, new)
    changes: list[Change] = []
    for section in VALUE_SECTIONS:
        before, after = old.get(section, {}), new.get(section, {})
        switched = {*old["switched"].get(section, ()), *new["switched"].get(section, ())}
        for key in sorted({*before, *after, *switched}):
            plain = list(_compare_value(section, key, before.get(key, ABSENT), after.get(key, ABSENT)))
            changes += plain
            if key in switched:
                changes += _compare_states(section, key, old, new, plain)
    # A record has no `gpu` where its launch names none.
    old, new = {"gpu": {}} | old, {"gpu": {}} | new
    others = {*old, *new} - {*VALUE_SECTIONS, "switched"}
    for field in sorted(others):
        changes += compare_data((field,), old.get(field, ABSENT), new.get(field, ABSENT))
    return changes


def _compare_value(section: str, key: str, old: Any, new: Any) -> Iterator[Change]:
    # A vLLM argument is never split into words, but a list of one item is recorded as that item.
    words = section in ("vars", "env") or isinstance(old, list) or isinstance(new, list)
    for change in compare_data((section, key), old, new, words):
        # Quotes are mentioned only where they are the difference.
        simpler = change._replace(
            old=old_bundles.without_markers(change.old), new=old_bundles.without_markers(change.new)
        )
        yield change if same(simpler.old, simpler.new) else simpler


def _compare_states(
    section: str, key: str, old: Record, new: Record, plain: list[Change]
) -> Iterator[Change]:
    """Yield a key's changes in each state of the switches, except those shown for a simpler state."""
    before, after = _cases(old, section, key), _cases(new, section, key)
    if same(before, after):
        return
    # A removed switch has no states to compare. Its removal is reported separately.
    states = _states((*before, *after), new["switches"])
    names = sorted({name for state in states for name, _ in state})
    # Report an unset variable only for existing switches: for a new one it is not a separate change.
    unsets = section in ("vars", "env") and all(
        name in old["switches"] and name in new["switches"]
        for case in (*before, *after)
        for name in case["when"]
    )
    shown: list[tuple[State, str]] = [((), change.identity) for change in plain]
    for state in states:
        first, second = _matching_case(before, state), _matching_case(after, state)
        values = [(case or {}).get("value", ABSENT) for case in (first, second)]
        changes = list(_compare_value(section, key, *values))
        if unsets and values == [ABSENT, ABSENT] and (first is None) != (second is None):
            changes.append(Change((section, key), "unset" if first is None else "left-alone"))
        for change in changes:
            if not any(seen == change.identity and set(simpler) <= set(state) for simpler, seen in shown):
                shown.append((state, change.identity))
                if names:
                    yield change._replace(when=state or tuple((name, "") for name in names))
                elif (read := _switches_read(values, old, new)) and all(c.path != change.path for c in plain):
                    yield change._replace(when=read)


def _states(cases: Iterable[dict[str, Any]], switches: Record) -> list[State]:
    """List the combinations of switch values that these cases distinguish, fewest switches first."""
    named = {tuple(sorted(case["when"].items())) for case in cases}
    named = {state for state in named if all(name in switches for name, _ in state)}
    values: dict[str, set[str | None]] = {}
    for name, value in (condition for state in named for condition in state):
        values.setdefault(name, set()).add(value)
    for name, distinguished in values.items():
        # If every choice has its own state, no value is left for the plain "on" state.
        choices = switches[name].get("choices") if isinstance(switches[name], dict) else None
        if choices and distinguished >= set(map(str, choices)):
            distinguished.discard(None)
    options = [[(), *(((name, value),) for value in values[name])] for name in sorted(values)]
    if math.prod(map(len, options)) <= _MAX_STATES:
        named = {sum(picks, ()) for picks in product(*options)}
    return sorted(named | {()}, key=lambda state: (len(state), str(state)))


def _switches_read(values: list[Any], old: Record, new: Record) -> State:
    """Return the switches that these values read, among those that both sides have."""
    text = str(values)
    names = old["switches"].keys() & new["switches"].keys()
    return tuple((name, None) for name in sorted(names) if re.search(rf"\${{{re.escape(name)}\W", text))


def _cases(record: Record, section: str, key: str) -> Cases:
    fixed = [{"when": {}, "value": record[section][key]}] if key in record.get(section, ()) else []
    cases: Cases = record["switched"].get(section, {}).get(key, fixed)
    return cases


def _matching_case(cases: Cases, state: State) -> dict[str, Any] | None:
    """Find the case that applies when the switches of `state` are set, and all others are off."""
    on = dict(state)
    for case in cases:
        if all(name in on and value in (None, on[name]) for name, value in case["when"].items()):
            return case
    return None
