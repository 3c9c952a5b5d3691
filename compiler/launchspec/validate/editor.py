"""All kinds in one JSON Schema, with vLLM's flags, for editors."""

from __future__ import annotations

from typing import Any

from launchspec._rules import FINDINGS
from launchspec.catalog.schema import env_properties, serve_properties
from launchspec.validate.schema import Schema, kinds, layer_definitions, schema_of


def editor_schema(release: str | None = None) -> Schema:
    shared = layer_definitions()
    definitions = dict(shared)
    definitions["serve"] = shared["serve"] | {"properties": _with_forms(serve_properties(release))}
    definitions["env"] = shared["env"] | {"properties": _with_forms(env_properties(release))}
    definitions["rule"] = shared["rule"] | {"enum": sorted(FINDINGS)}
    for kind in kinds():
        schema = schema_of(kind)
        own = {name: part for name, part in schema.get("$defs", {}).items() if shared.get(name) != part}
        renames = {f"#/$defs/{name}": f"#/$defs/{kind}-{name}" for name in own}
        body = {key: value for key, value in schema.items() if key not in ("$defs", "$schema", "$id")}
        definitions[f"kind-{kind}"] = _rename(body, renames)
        definitions |= {f"{kind}-{name}": _rename(part, renames) for name, part in own.items()}
    about = (f"`{kind}`: {schema_of(kind)['description']}" for kind in kinds())
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "launchspec",
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"description": "\n\n".join(about), "enum": list(kinds())}},
        "allOf": [
            {
                "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
                "then": {"$ref": f"#/$defs/kind-{kind}"},
            }
            for kind in kinds()
        ],
        "$defs": definitions,
    }


def _with_forms(properties: Schema) -> Schema:
    """The properties, each of which also takes the computed forms."""
    return {name: schema | {"allOf": [{"$ref": "#/$defs/value"}]} for name, schema in properties.items()}


def _rename(part: Any, renames: dict[str, str]) -> Any:
    if isinstance(part, dict):
        return {key: _rename(value, renames) for key, value in part.items()}
    if isinstance(part, list):
        return [_rename(item, renames) for item in part]
    return renames.get(part, part) if isinstance(part, str) else part
