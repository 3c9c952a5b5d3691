"""What a switch's value is inside JSON, where 0.7 and "0.7" differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.catalog.model import Catalog, Values
from launchspec.catalog.store import load_catalog
from launchspec.pipeline.resolve.launch.model import Switch
from launchspec.pipeline.resolve.layers.ambiguous_text import Lookalike, as_boolean, doubt, takes, takes_text
from launchspec.pipeline.resolve.layers.edits import Path

# "true-or-false" is a boolean that is put into the JSON as it is given, and so needs no case for each value.
_FROM_CATALOG: dict[tuple[str, ...], str] = {
    ("integer",): "integer",
    ("number",): "number",
    ("boolean",): "true-or-false",
}


def _taken(path: Path, catalog: Catalog | None) -> Values | None:
    return takes(catalog or load_catalog(), path[1:]) if path[0] == "serve" else None


def type_of_default(data: Any, fields: dict[str, Any], paths: Sequence[Path], catalog: Catalog | None) -> str:
    """The type that a default gives a switch, which has these fields and sets these JSON keys."""
    # A pattern would let `False` itself into the JSON.
    if "pattern" not in fields and all(p[0] == "serve" and not takes_text(_taken(p, catalog)) for p in paths):
        data = as_boolean(data)
    return "boolean" if isinstance(data, bool) else "text" if isinstance(data, str) else "number"


def type_in_catalog(fields: dict[str, Any], paths: Sequence[Path], catalog: Catalog | None) -> str | None:
    """The type of a switch with no default, if the catalog gives all these JSON keys the same one."""
    found = set()
    for values in (_taken(path, catalog) for path in paths):
        types = tuple(name for name in values.types if name != "null") if values else ()
        if values and values.choices and all(map(str.isdecimal, values.choices)):
            types = ("integer",)
        elif takes_text(values):
            found.add("text")
            continue
        # A pattern may let through what JSON does not take for a number.
        found.add("" if "pattern" in fields or (values and values.items) else _FROM_CATALOG.get(types, ""))
    return (found.pop() or None) if len(found) == 1 else None


def untyped(switch: Switch, path: Path) -> Problem:
    return Rule.UNTYPED_SWITCH.problem(
        f'{switch.name} has no type, so {".".join(path)} gets text: "0.7" for {switch.name}=0.7',
        switch.at,
        hint="give the switch type: number, integer, boolean or text",
    )


def lookalikes(
    switch: Switch, written: Sequence[Any], path: Path, catalog: Catalog | None
) -> Iterator[Problem]:
    """The warnings for a switch's choices or default, which go into JSON as text."""
    for text in written:
        if type(text) is Lookalike:
            yield from doubt(text, path, _taken(path, catalog), switch.at)
