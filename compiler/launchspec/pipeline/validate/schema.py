"""Load the JSON Schema of each kind of document from the `schemas` folder."""

from __future__ import annotations

import json
import os
from functools import cache
from typing import Any

Schema = dict[str, Any]

_FOLDER = os.path.join(os.path.dirname(__file__), "schemas")


@cache
def kinds() -> tuple[str, ...]:
    """Return the names of the document kinds, one for each schema file."""
    return tuple(sorted(name[:-5] for name in os.listdir(_FOLDER) if not name.startswith(("_", "."))))


@cache
def _read(name: str) -> Schema:
    with open(os.path.join(_FOLDER, f"{name}.json"), encoding="utf-8") as stream:
        schema: Schema = json.load(stream)
    return schema


@cache
def schema_of(kind: str) -> Schema:
    """Return a kind's self-contained schema. The result is cached, so do not modify it."""
    schema = _read(kind)
    if not schema.get("x-layer"):
        return schema
    own = {name: _with_sections(part) for name, part in schema.get("$defs", {}).items()}
    return _with_sections(schema) | {"$defs": layer_definitions() | own}


def layer_sections() -> Schema:
    sections: Schema = _read("_layer")["properties"]
    return sections


@cache
def layer_definitions() -> Schema:
    definitions = _read("_layer")["$defs"] | _read("_deployment")["$defs"]
    return {name: _with_sections(part) for name, part in definitions.items()}


def _with_sections(schema: Schema) -> Schema:
    """Replace the schema's `x-layer` with a layer's sections, except those listed in its `without`."""
    if "x-layer" not in schema:
        return schema
    without = schema["x-layer"]["without"]
    kept = {name: section for name, section in layer_sections().items() if name not in without}
    rest = {key: value for key, value in schema.items() if key != "x-layer"}
    return rest | {"properties": schema.get("properties", {}) | kept}
