"""JSON Schema `properties` that let an editor complete flags, JSON keys and variables.

They describe and suggest, and refuse nothing: a value may be computed, and launches may differ in release.
"""

from __future__ import annotations

from typing import Any

from launchspec.catalog.model import Catalog, Values
from launchspec.catalog.store import load_catalog
from launchspec.catalog.wording import describe_bounds, describe_default, describe_flag, describe_values


def serve_properties(release: str | Catalog | None = None) -> dict[str, Any]:
    catalog = release if isinstance(release, Catalog) else load_catalog(release)
    properties = {}
    for name in catalog.flags:
        if flag := catalog.flag(name):
            schema = _describe(catalog, name, flag.values, describe_flag(flag))
            if flag.style in ("negatable", "store_true"):
                schema["examples"] = [True, False]
            properties[name] = schema
    return properties


def env_properties(release: str | Catalog | None = None) -> dict[str, Any]:
    catalog = release if isinstance(release, Catalog) else load_catalog(release)
    properties = {}
    for name, facts in catalog.variables.items():
        values = Values.of(facts)
        if isinstance(values.default, bool):
            values = values._replace(default=int(values.default))
        properties[name] = _describe(catalog, name, values, describe_values(values))
        if values.on:
            properties[name]["examples"] = [1, 0]
    return properties


def _describe(catalog: Catalog, path: str, values: Values, takes: str) -> dict[str, Any]:
    bounds = describe_bounds(values)
    sentences = [f"In vLLM {catalog.release}: {takes}{f', {bounds}' if bounds else ''}."]
    if values.default is not None:
        sentences.append(f"Default: {describe_default(values.default)}.")
    schema: dict[str, Any] = {"description": " ".join(sentences)}
    if values.deprecated:
        schema["deprecated"] = True
    if words := values.choices or values.known:
        schema["examples"] = [int(word) if word.isdecimal() else word for word in words]
    elif "boolean" in values.types:
        schema["examples"] = [True, False]
    for name in catalog.keys_under(path):
        inner = Values.of(catalog.keys[f"{path}.{name}"])
        if not name.startswith("_"):
            described = _describe(catalog, f"{path}.{name}", inner, describe_values(inner))
            schema.setdefault("properties", {})[name] = described
    return schema
