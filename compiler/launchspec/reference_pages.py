"""Write the reference pages of the spec keys and the rules as Markdown."""

from __future__ import annotations

import json
from collections.abc import Iterator

from launchspec.base.rules import Group, Rule
from launchspec.pipeline.validate.error_messages import TYPE_WORDS
from launchspec.pipeline.validate.schema import Schema, kinds, layer_sections, schema_of

_INTRODUCTION = """\
# Spec reference

<!-- Written by `make docs` from the JSON Schemas. Edit those, not this page. -->

Every key of every kind. [The spec language](../specs.md) says how they work together. In a key, `*` stands
for a name that you choose and `[]` for each item of a list. A later layer removes a key by setting it to
null.
"""
_FIRST = ("project", "base", "overlay", "launch")
_RULES_INTRODUCTION = """\
# Rules

<!-- Written by `make docs` from compiler/launchspec/_rules.py. Edit that, not this page. -->

Every error and warning ends with the name of its rule, which `--format json` gives as `rule`. A name never
changes.

```yaml
kind: launch
name: with-plugin
vllm: 0.25.0
serve: {model: Qwen/Qwen3-8B, reasoning-parser: from_my_plugin}
allow: [unknown-parser]
```

`allow` silences a finding, whether it is an error or a warning. It cannot silence a malformed spec or a
command's problem. It goes in any layer, adds up over the layers, and holds for each launch that has that
layer; `allow: null` starts again from none. A finding that compares nodes is silenced by any one of them,
and a finding about kernel choices by the project document. For a fork's own flags and variables,
[`extra-flags` and `extra-env`](../vllm.md) are narrower: they let through only the names that you list.

With [`--strict`](../commands.md), a command fails on a warning as it does on an error, and writes nothing.
"""


def reference_page() -> str:
    pages = [_INTRODUCTION]
    for kind in (*_FIRST, *(kind for kind in kinds() if kind not in _FIRST)):
        schema = schema_of(kind)
        pages.append(_section(f"`kind: {kind}`", schema["description"], schema, schema))
    launch = schema_of("launch")
    sections = {name: dict(part) for name, part in layer_sections().items()}
    pages.append(_section("Layer sections", "What any layer may hold.", {"properties": sections}, launch))
    value = launch["$defs"]["value"]
    pages.append(
        _section("Computed values", value["description"], {"properties": value["properties"]}, launch)
    )
    return "\n".join(pages)


def _section(title: str, about: str, schema: Schema, root: Schema) -> str:
    rows = dict.fromkeys(_rows("", schema, root, {}, set()))
    return "\n".join(
        [f"## {title}", "", about, "", "| key | takes | meaning |", "| --- | --- | --- |", *rows, ""]
    )


def _alternatives(schema: Schema, root: Schema) -> Iterator[Schema]:
    yield schema
    if "$ref" in schema:
        yield from _alternatives(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    for keyword in "anyOf", "oneOf", "allOf":
        for part in schema.get(keyword, ()):
            yield from _alternatives(part, root)


def _rows(path: str, schema: Schema, root: Schema, seen: dict[int, str], above: set[int]) -> Iterator[str]:
    for part in _alternatives(schema, root):
        if id(part) in above or "$template" in part.get("properties", ()):
            continue
        inside = above | {id(part)}
        properties = part.get("properties", {})
        if properties and seen.setdefault(id(part), path) != path:
            yield f"| `{path}.…` | | The keys of `{seen[id(part)]}`. |"
            continue
        inherited = [name for name, inner in properties.items() if inner is layer_sections().get(name)]
        for name, inner in properties.items():
            if name not in inherited and (path or name != "kind"):
                key = f"{path}.{name}".lstrip(".")
                yield _row(key, inner, root, name in part.get("required", ()))
                yield from _rows(key, inner, root, seen, inside)
        if inherited:
            listed = ", ".join(f"`{name}`" for name in inherited)
            yield f"| `{f'{path}.' if path else ''}…` | | The [layer sections](#layer-sections) {listed}. |"
        nested = [("[]", part.get("items")), (".*", part.get("additionalProperties"))]
        for step, inner in (
            *nested,
            *((".*", inner) for inner in part.get("patternProperties", {}).values()),
        ):
            if isinstance(inner, dict):
                yield from _rows(path + step, inner, root, seen, inside)


def _row(key: str, schema: Schema, root: Schema, required: bool) -> str:
    parts = list(_alternatives(schema, root))
    takes: list[str] = []
    for part in parts:
        types = part.get("type", ())
        choices = [part["const"]] if "const" in part else part.get("enum", ())
        takes += [f"`{c if isinstance(c, str) else json.dumps(c)}`" for c in choices if c is not None]
        takes += [
            TYPE_WORDS[name]
            for name in ([types] if isinstance(types, str) else types)
            if name != "null" and not choices
        ]
    about = next((part["description"] for part in parts if "description" in part), "")
    cells = (
        f"`{key}`",
        ", ".join(dict.fromkeys(takes)) or "any value",
        f"{'Required. ' if required else ''}{about}",
    )
    return "| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in cells) + " |"


def rule_page() -> str:
    lines = [_RULES_INTRODUCTION]
    for group in Group:
        lines += f"## {group.value}", "", "| rule | level | meaning |", "| --- | --- | --- |"
        lines += (f"| `{rule}` | {rule.severity} | {rule.summary} |" for rule in Rule if rule.group is group)
        lines.append("")
    return "\n".join(lines)
