"""Records from bundles without "exact", which tell less apart than today's.

They do not say whether JSON gets a start-time value in quotes, nor whether a list is one JSON argument.
Today's record is made as coarse before the two are compared, or they would differ for that reason alone.
"""

from __future__ import annotations

from typing import Any

from launchspec.base.yaml_tree import spell
from launchspec.bundle.launch_records import EXPAND, _text
from launchspec.diff.value_changes import is_expansion

_Record = dict[str, Any]
_MARK = "coarse"


def marked(records: dict[str, _Record]) -> dict[str, _Record]:
    return {stem: record | {_MARK: True} for stem, record in records.items()}


def comparable(old: _Record, new: _Record) -> tuple[_Record, _Record]:
    if (_MARK in old) == (_MARK in new):
        return old, new
    return (old, _coarse(new)) if _MARK in old else (_coarse(old), new)


def unmarked(data: Any) -> Any:
    """The data without what it says of quotes, and of keys that only look like a form."""
    if is_expansion(data):
        return {EXPAND: data[EXPAND]}
    if isinstance(data, dict):
        members = (
            data["$literal"] if list(data) == ["$literal"] and isinstance(data["$literal"], dict) else data
        )
        return {key: unmarked(item) for key, item in members.items()}
    return list(map(unmarked, data)) if isinstance(data, list) else data


def _coarse(record: _Record) -> _Record:
    coarse: _Record = unmarked(record)
    serve = coarse.get("serve", {})
    serve.update({key: _argument(value) for key, value in serve.items()})
    for cases in coarse["switched"].get("serve", {}).values():
        for case in cases:
            if "value" in case:
                case["value"] = _argument(case["value"])
    for switch in coarse["switches"].values():
        if isinstance(switch, dict) and isinstance(switch.get("choices"), list):
            switch["choices"] = list(map(_item, switch["choices"]))
    return coarse | {_MARK: True}


def _argument(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return _item(value[0]) if len(value) == 1 else list(map(_item, value))


def _item(item: Any) -> Any:
    return item if isinstance(item, dict | list) else _text(spell(item))
