"""Infer the JSON type of a switch's value, since 0.7 and "0.7" differ inside JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from launchspec.catalog.model import Catalog
from launchspec.pipeline.resolve.layers.ambiguous_text import accepted_values, accepts_text, as_boolean
from launchspec.pipeline.resolve.layers.edits import Path

# "true-or-false" is a boolean that is substituted into the JSON verbatim, so it needs no case per value.
_FROM_CATALOG: dict[tuple[str, ...], str] = {
    ("integer",): "integer",
    ("number",): "number",
    ("boolean",): "true-or-false",
}


def type_of_default(data: Any, fields: dict[str, Any], paths: Sequence[Path], catalog: Catalog | None) -> str:
    """Infer a switch's type from its default `data`. `paths` are the JSON keys that the switch sets."""
    needs_text = (path[0] != "serve" or accepts_text(accepted_values(catalog, path)) for path in paths)
    # A pattern would let `False` itself into the JSON.
    if "pattern" not in fields and not any(needs_text):
        data = as_boolean(data)
    return "boolean" if isinstance(data, bool) else "text" if isinstance(data, str) else "number"


def type_in_catalog(fields: dict[str, Any], paths: Sequence[Path], catalog: Catalog | None) -> str | None:
    """Infer the type of a switch with no default, if the catalog gives all these JSON keys the same type."""
    found = set()
    for values in (accepted_values(catalog, path) for path in paths):
        types = tuple(name for name in values.types if name != "null") if values else ()
        if values and values.choices and all(map(str.isdecimal, values.choices)):
            types = ("integer",)
        elif accepts_text(values):
            found.add("text")
            continue
        # A pattern may accept text that is not a valid JSON number.
        found.add("" if "pattern" in fields or (values and values.items) else _FROM_CATALOG.get(types, ""))
    return (found.pop() or None) if len(found) == 1 else None
