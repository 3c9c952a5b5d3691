"""Write the reference pages of the spec keys and the rules as Markdown."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from launchspec.base.rules import Rule, RuleGroup
from launchspec.pipeline.validate.error_messages import TYPE_WORDS
from launchspec.pipeline.validate.schema import Schema, kinds, layer_sections, schema_of

_INTRODUCTION = """\
# Spec reference

<!-- Written by `make docs` from the JSON Schemas. Edit those, not this page. -->

Every key of every kind. [The spec language](spec-language.md) says how they combine. In a key, `*` stands
for a name that you choose and `[]` for each item of a list. A later layer removes a key by setting it to
null.
"""
_FIRST = ("project", "base", "overlay", "launch")
_RULES_INTRODUCTION = """\
# Rules

<!-- Written by `make docs` from base/rules.py and finding_examples.txt. Edit those, not this page. -->

Every error and warning ends with the name of its rule, which `--format json` gives as `rule`. Names never
change. A *finding* is a problem in a well-formed spec. If one does not apply to you, silence it with `allow`:

```yaml
kind: launch
name: with-plugin
vllm: 0.25.0
serve: {model: Qwen/Qwen3-8B, reasoning-parser: from_my_plugin}
allow: [unknown-parser]
```

- `allow` silences errors and warnings alike, but not a malformed spec or a problem of a command.
- It can go in any layer, and applies to every launch that uses the layer. The lists of all layers add up, and
  `allow: null` clears them.
- A finding that compares nodes is silenced by `allow` in any one node. A finding about kernel choices is
  silenced in the project document.
- For a fork's own flags and variables, prefer [`extra-flags` and `extra-env`](spec-keys.md#layer-sections),
  which accept only the names that you list.

With `--strict`, a command treats a warning as an error and writes nothing.
"""


def reference_page() -> str:
    """List every key of every kind, from the JSON Schemas."""
    pages = [_INTRODUCTION]
    for kind in (*_FIRST, *(kind for kind in kinds() if kind not in _FIRST)):
        schema = schema_of(kind)
        pages.append(_section(f"`kind: {kind}`", schema, schema))
    launch = schema_of("launch")
    sections = {name: dict(part) for name, part in layer_sections().items()}
    layer = {"description": "The sections that any layer may have.", "properties": sections}
    pages.append(_section("Layer sections", layer, launch))
    value = {key: launch["$defs"]["value"][key] for key in ("description", "properties")}
    pages.append(_section("Computed values", value, launch))
    return "\n".join(pages)


def _section(title: str, schema: Schema, root: Schema) -> str:
    rows = dict.fromkeys(_rows("", schema, root, {}, set()))
    table = "| key | takes | meaning |", "| --- | --- | --- |", *rows
    return "\n".join([f"## {title}", "", schema["description"], "", *table, ""])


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
        nested += ((".*", inner) for inner in part.get("patternProperties", {}).values())
        for step, inner in nested:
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
    description = next((part["description"] for part in parts if "description" in part), "")
    cells = (
        f"`{key}`",
        ", ".join(dict.fromkeys(takes)) or "any value",
        f"{'Required. ' if required else ''}{description}",
    )
    return "| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in cells) + " |"


def rule_page(examples: Mapping[str, str]) -> str:
    """List the rules by group. A rule that has Markdown in `examples` also gets a section with it."""
    lines = [_RULES_INTRODUCTION]
    for group in RuleGroup:
        rules = [rule for rule in Rule if rule.group is group]
        lines += f"## {group.value}", "", "| rule | level | meaning |", "| --- | --- | --- |"
        for rule in rules:
            name = f"[`{rule}`](#{rule})" if str(rule) in examples else f"`{rule}`"
            lines.append(f"| {name} | {rule.severity} | {rule.summary} |")
        lines.append("")
        for rule in rules:
            if example := examples.get(str(rule)):
                lines += f"### {rule}", "", rule.summary, "", example
    return "\n".join(lines)
