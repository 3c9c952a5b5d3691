"""Read a YAML input as its own tool does: comments, YAML 1.1 scalars and embedded text."""

from __future__ import annotations

import re
from typing import Any

import yaml

from launchspec.base.problems import Position, SourceFile
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Map, Real, Seq
from launchspec.shell.scope import Comment, Scope


def yaml_comments(file: SourceFile) -> list[Comment]:
    """List the file's comments: whatever starts with # outside a scalar."""
    scope, text, comments, position = Scope(file), file.text, [], 0
    for token in yaml.scan(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        start = token.start_mark.index
        if isinstance(token, yaml.ScalarToken) and token.style in ("|", ">"):
            start = text.find("\n", start) if "\n" in text[start : token.end_mark.index] else start
        for found in re.compile(r"#.*").finditer(text, position, max(start, position)):
            comments.append(Comment(found[0], scope.at(found.start())))
        position = max(position, token.end_mark.index)
    return comments


def as_python_reads(holder: Map | Seq, key: Any) -> Any:
    """Return the value as vLLM and the recipe tools read it. In YAML 1.1, `on` is true and `010` is 8."""
    value = holder[key]
    if isinstance(value, Map):
        return {inner: as_python_reads(value, inner) for inner in value}
    if isinstance(value, Seq):
        return [as_python_reads(value, index) for index in range(len(value))]
    event = holder.events[key][1] if isinstance(holder, Map) else holder.events[key]
    if not isinstance(event, yaml.ScalarEvent) or event.style or event.tag:
        return value
    resolver = yaml.SafeLoader("")
    tag = resolver.resolve(yaml.ScalarNode, event.value, (True, False))  # type: ignore[no-untyped-call]
    if not tag.endswith((":bool", ":int", ":float", ":null")) or len(event.value) > 300:
        return event.value
    try:
        read = resolver.construct_object(yaml.ScalarNode(tag, event.value))
    except ValueError:
        return event.value
    return value if isinstance(value, Real) else read


def as_stored(data: Any) -> Any:
    """Return plain data as kubectl sends it (YAML 1.1), without the nulls that the API server drops."""
    if isinstance(data, Map | Seq):
        keys = list(data) if isinstance(data, Map) else range(len(data))
        values = [as_python_reads(data, key) for key in keys]
        data = dict(zip(keys, values, strict=True)) if isinstance(data, Map) else values
    if isinstance(data, dict):
        return {key: as_stored(value) for key, value in data.items() if value is not None}
    return list(map(as_stored, data)) if isinstance(data, list) else data


def require(holder: Map, key: str, kind: type, what: str) -> Any:
    """Return the value under a key, which must be of this kind. A missing or blank one counts as empty."""
    value = holder.get(key)
    if value is None or value == "":
        return Map(holder.file, holder.start) if kind is Map else kind()
    if not isinstance(value, kind):
        raise Rule.CANNOT_IMPORT.error(f"{key} must be {what}", holder.value_at(key))
    return value


def embedded(text: str, at: Position) -> Scope:
    """Return a scope for reading a YAML value as a script, or as text with variables."""
    return Scope(SourceFile(at.file.name, text), at)
