"""Handle unquoted text that Python or another YAML parser would read as a boolean, null or number.

The layer reader marks such text. In `serve`, `True` and `False` then become booleans. The rest stays text,
with a warning where that may be a surprise.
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
from launchspec.catalog.store import load_catalog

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


class AmbiguousText(str):
    """Unquoted text such as `True`, `None` or `0x10`, with its position. A resolved launch has none."""

    at: Position | None

    def __new__(cls, text: str, at: Position | None = None) -> Self:
        marked = super().__new__(cls, text)
        marked.at = at
        return marked


def is_ambiguous(text: str) -> bool:
    word = text.lower()
    return len(text) < 40 and bool(text in _NULLS or word in _BOOLEANS or word in _YES_OR_NO or _NUMBER(text))


def mark_ambiguous(holder: Map | Seq, key: Any) -> Any:
    """Return `holder[key]`, with each ambiguous unquoted string in it wrapped in AmbiguousText."""
    data = holder[key]
    if isinstance(data, Map | Seq):
        members: Any = copy.copy(data)
        for inner in data if isinstance(data, Map) else range(len(data)):
            members[inner] = mark_ambiguous(data, inner)
        return members
    if type(data) is str and is_ambiguous(data):
        event: Event = holder.events[key][1] if isinstance(holder, Map) else holder.events[key]
        if not (event.style or event.tag):
            return AmbiguousText(data, position_of(holder.file, event))
    return data


def as_boolean(data: Any) -> Any:
    """Convert an unquoted True or False, in any letter case, to a boolean. Return other data unchanged."""
    return _BOOLEANS.get(data.lower(), data) if type(data) is AmbiguousText else data


def accepted_values(catalog: Catalog | None, path: Path) -> Values | None:
    """Return what a flag or JSON key in `serve` accepts, or each item if it is a list. None if unknown."""
    if path[0] != "serve":
        return None
    catalog = catalog or load_catalog()
    flag = catalog.flag(path[1])
    if flag is None:
        return None
    if flag.style in ("negatable", "store_true") or flag.nargs == "?":
        return Values(("boolean",))
    values, name = flag.values, flag.name
    for key in path[2:]:
        name += f".{key.replace('-', '_') if values.fold == 'dashes' else key}"
        inner = catalog.key(name)
        if inner is None:
            return None if values.closed else Values(("json",))
        values = inner
    return values.items or values


def accepts_text(values: Values | None) -> bool:
    return bool(values and "boolean" not in values.types and ("text" in values.types or values.choices))


def with_booleans(data: Any, path: Path) -> Any:
    """Convert True and False in a `serve` value to booleans, unless a fork's catalog might expect text."""
    if isinstance(data, dict):
        return {key: with_booleans(item, (*path, key)) for key, item in data.items()}
    if isinstance(data, list):
        return [with_booleans(item, path) for item in data]
    values = accepted_values(None, path) if type(data) is AmbiguousText else None
    return as_boolean(data) if values and not accepts_text(values) else data


def resolve_ambiguous(data: Any, path: Path, catalog: Catalog, at: Position, warnings: list[Problem]) -> Any:
    """Replace each AmbiguousText with a boolean or a plain string, and append any `warnings`.

    `path` starts with the section's name.
    """

    def resolve(data: Any, path: Path, list_depth: int) -> Any:
        if isinstance(data, dict):
            return {key: resolve(item, (*path, key), list_depth) for key, item in data.items()}
        if isinstance(data, list):
            return [resolve(item, path, list_depth + 1) for item in data]
        if type(data) is not AmbiguousText:
            return data
        in_serve = path[0] == "serve"
        if in_serve and not accepts_text(accepted_values(catalog, path)) and as_boolean(data) is not data:
            return as_boolean(data)
        flag = catalog.flag(path[1]) if in_serve else None
        in_json = len(path) > 2 or list_depth > (0 if flag and flag.style == "json" else 1)
        # On the command line, vLLM itself reads `None`.
        if path[0] != "container" and (in_json or (in_serve and data in _NULLS[1:])):
            warnings.extend(ambiguity_warning(data, path, catalog, at))
        return str(data)

    return resolve(data, path, 0)


def ambiguity_warning(text: Any, path: Path, catalog: Catalog | None, at: Position) -> Iterator[Problem]:
    """Yield a warning if `path` gets an AmbiguousText as text, unless the catalog says that it takes text."""
    if type(text) is not AmbiguousText:
        return
    values = accepted_values(catalog, path)
    if (values and text in values.choices) or (accepts_text(values) and text not in _NULLS):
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
