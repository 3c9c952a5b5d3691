"""Unquoted text that Python or another YAML reader takes for a boolean, a null or a number.

A layer's reader marks it. In `serve`, `True` and `False` then become booleans, and the rest stays text.
"""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Iterator
from typing import Any, Self

from launchspec.base.problems import Position, Problem
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Event, Map, Seq, position_of
from launchspec.catalog.model import Catalog, Values

Path = tuple[str, ...]

# `none` is left out: it is an everyday choice, as in `reasoning_effort: none`.
_NULLS = ("None", "~", "Null", "NULL")
_BOOLEANS = {"true": True, "false": False}
_YES_OR_NO = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_NUMBER = re.compile(
    r"[-+]?(?:(?:\d[\d_]*(?:\.[\d_]*)?|\.\d[\d_]*)(?:e[-+]?\d+)?"
    r"|0x[\da-f_]+|0o[0-7_]+|0b[01_]+|\.?inf|infinity|\.?nan)",
    re.ASCII | re.IGNORECASE,
).fullmatch


class Lookalike(str):
    """Such text, with the place where it was written. It does not outlive lowering."""

    at: Position | None

    def __new__(cls, text: str, at: Position | None = None) -> Self:
        marked = super().__new__(cls, text)
        marked.at = at
        return marked


def is_lookalike(text: str) -> bool:
    word = text.lower()
    return len(text) < 40 and bool(text in _NULLS or word in _BOOLEANS or word in _YES_OR_NO or _NUMBER(text))


def marked(holder: Map | Seq, key: Any) -> Any:
    """A member of a mapping or a list, with a Lookalike for each such text in it."""
    data = holder[key]
    if isinstance(data, Map | Seq):
        members: Any = copy.copy(data)
        for inner in data if isinstance(data, Map) else range(len(data)):
            members[inner] = marked(data, inner)
        return members
    if type(data) is str and is_lookalike(data):
        event: Event = holder.events[key][1] if isinstance(holder, Map) else holder.events[key]
        if not (event.style or event.tag):
            return Lookalike(data, position_of(holder.file, event))
    return data


def as_boolean(data: Any) -> Any:
    """An unquoted True or False, in any case, as a boolean. All else is left as it is."""
    return _BOOLEANS.get(data.lower(), data) if type(data) is Lookalike else data


def takes(catalog: Catalog, path: Path) -> Values | None:
    """What a flag or a JSON key takes, or in a list each item. None where the catalog lacks it."""
    flag = catalog.flag(path[0])
    if flag is None:
        return None
    if flag.style in ("negatable", "store_true") or flag.nargs == "?":
        return Values(("boolean",))
    values, name = flag.values, flag.name
    for key in path[1:]:
        name += f".{key.replace('-', '_') if values.fold == 'dashes' else key}"
        inner = catalog.key(name)
        if inner is None:
            return None if values.closed else Values(("json",))
        values = inner
    return values.items or values


def takes_text(values: Values | None) -> bool:
    return bool(values and "boolean" not in values.types and ("text" in values.types or values.choices))


def with_booleans(data: Any, path: Path, catalog: Catalog) -> Any:
    """The data of a key in `serve` with its booleans, but for those that a fork's catalog may call text."""
    if isinstance(data, dict):
        return {key: with_booleans(item, (*path, key), catalog) for key, item in data.items()}
    if isinstance(data, list):
        return [with_booleans(item, path, catalog) for item in data]
    if type(data) is Lookalike and (values := takes(catalog, path)) and not takes_text(values):
        return as_boolean(data)
    return data


def settled(data: Any, path: Path, catalog: Catalog, at: Position, doubts: list[Problem]) -> Any:
    """The data at `path`, which starts with its section, with no Lookalike left. It adds to `doubts`."""

    def settle(data: Any, path: Path, lists: int) -> Any:
        if isinstance(data, dict):
            return {key: settle(item, (*path, key), lists) for key, item in data.items()}
        if isinstance(data, list):
            return [settle(item, path, lists + 1) for item in data]
        if type(data) is not Lookalike:
            return data
        in_serve = path[0] == "serve"
        values = takes(catalog, path[1:]) if in_serve else None
        if in_serve and not takes_text(values) and as_boolean(data) is not data:
            return as_boolean(data)
        flag = catalog.flag(path[1]) if in_serve else None
        in_json = len(path) > 2 or lists > (0 if flag and flag.style == "json" else 1)
        # On the command line, vLLM itself reads `None`.
        if path[0] != "container" and (in_json or (in_serve and data in _NULLS[1:])):
            doubts.extend(doubt(data, path, values, at))
        return str(data)

    return settle(data, path, 0)


def doubt(text: Lookalike, path: Path, values: Values | None, at: Position) -> Iterator[Problem]:
    """The warning for text that goes to `path`, unless `values` leave no doubt that it is text."""
    if (values and text in values.choices) or (takes_text(values) and text not in _NULLS):
        return
    word = text.lower()
    other: str | None
    if text in _NULLS:
        other, kind = "null" if len(path) == 2 else "{$literal: null}", "null"
    elif word in _BOOLEANS or word in _YES_OR_NO:
        other, kind = _YES_OR_NO.get(word, word), "boolean"
    else:
        other, kind = _as_json_number(word), "number"
    advice = f"write {other} for the {kind}, or" if other else "JSON has no such number; write"
    yield Rule.AMBIGUOUS_TEXT.problem(
        f'{".".join(path)} gets the text "{text}", not a {kind}',
        text.at or at,
        hint=f'{advice} "{text}" in quotes for the text',
    )


def _as_json_number(word: str) -> str | None:
    digits = word.replace("_", "")
    try:
        if digits.lstrip("+-")[:2] in ("0x", "0o", "0b"):
            return str(int(digits, 0))
        return json.dumps(int(digits) if digits.lstrip("+-").isdigit() else float(digits), allow_nan=False)
    except ValueError:
        return None
