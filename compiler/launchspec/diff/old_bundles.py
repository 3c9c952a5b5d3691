"""Compare launches with those of old bundles, whose launches.json lacks "exact": true.

Those records do not say whether a value read at start goes into JSON in quotes, nor whether a list is one
JSON argument. The same details are dropped from the other side, or they alone would show as changes.
"""

from __future__ import annotations

from typing import Any

from launchspec.base.yaml_tree import spell
from launchspec.bundle.launch_records import EXPAND, Record, text_to_data
from launchspec.diff.value_changes import is_expansion

_INEXACT = "inexact"


def mark_inexact(records: dict[str, Record]) -> dict[str, Record]:
    return {stem: record | {_INEXACT: True} for stem, record in records.items()}


def comparable(old: Record, new: Record) -> tuple[Record, Record]:
    """Return the two records with the same level of detail."""
    if (_INEXACT in old) == (_INEXACT in new):
        return old, new
    return (old, _make_inexact(new)) if _INEXACT in old else (_make_inexact(old), new)


def without_markers(data: Any) -> Any:
    """Remove the "quoted" flags and the "$literal" wrappers from the data."""
    if is_expansion(data):
        return {EXPAND: data[EXPAND]}
    if isinstance(data, dict):
        if list(data) == ["$literal"] and isinstance(data["$literal"], dict):
            data = data["$literal"]
        return {key: without_markers(item) for key, item in data.items()}
    return list(map(without_markers, data)) if isinstance(data, list) else data


def _make_inexact(record: Record) -> Record:
    inexact: Record = without_markers(record)
    serve = inexact.get("serve", {})
    serve.update({key: _argument(value) for key, value in serve.items()})
    for cases in inexact["switched"].get("serve", {}).values():
        for case in cases:
            if "value" in case:
                case["value"] = _argument(case["value"])
    for switch in inexact["switches"].values():
        if isinstance(switch, dict) and isinstance(switch.get("choices"), list):
            switch["choices"] = list(map(_item, switch["choices"]))
    return inexact | {_INEXACT: True}


def _argument(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return _item(value[0]) if len(value) == 1 else list(map(_item, value))


def _item(item: Any) -> Any:
    return item if isinstance(item, dict | list) else text_to_data(spell(item))
