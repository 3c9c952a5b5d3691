"""Read a YAML input as its own tool does, keeping the position of each value."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, KeysView
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from launchspec.base.problems import Position, SourceFile
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Event, Map, Real, Seq, spell, without_values
from launchspec.shell.scope import Scope
from launchspec.shell.traced import Assignment, Traced
from launchspec.shell.words import Comment


class YamlNode(NamedTuple):
    """A YAML value, with the text that it was read from. A missing key gives an empty node."""

    source: Traced
    data: Any = None
    event: Event = None
    key_event: Event = None

    def __bool__(self) -> bool:
        return self.data is not None and self.data != ""

    def get(self, *keys: str) -> YamlNode:
        node = self
        for key in keys:
            if not isinstance(node.data, Map) or key not in node.data:
                return YamlNode(self.source)
            key_event, event = node.data.events[key]
            node = YamlNode(self.source, node.data[key], event, key_event)
        return node

    @property
    def keys(self) -> KeysView[str]:
        return (self.data if isinstance(self.data, Map) else {}).keys()

    def python_value(self, key: str) -> Any:
        return _as_python_reads(self.data[key], self.data.events[key][1])

    def entries(self) -> dict[str, YamlNode]:
        events = self.data.events if isinstance(self.data, Map) else {}
        return {key: YamlNode(self.source, self.data[key], *events[key][::-1]) for key in self.keys}

    def items(self) -> list[YamlNode]:
        pairs = zip(self.data, self.data.events, strict=True) if isinstance(self.data, Seq) else ()
        return [YamlNode(self.source, item, event) for item, event in pairs]

    def walk(self, skipped: Container[int] = ()) -> Iterator[tuple[tuple[str, ...], YamlNode]]:
        """Yield this node and all within it, each with the keys to it. `skipped` has ids of data."""
        waiting: list[tuple[tuple[str, ...], YamlNode]] = [((), self)]
        while waiting:
            path, node = waiting.pop()
            if id(node.data) in skipped:
                continue
            yield path, node
            if isinstance(node.data, Map):
                waiting += [((*path, key), inner) for key, inner in reversed(node.entries().items())]
            elif isinstance(node.data, Seq):
                waiting += [(path, item) for item in reversed(node.items())]

    def mappings(self) -> Iterator[YamlNode]:
        """Yield every mapping, from this node on. It is much quicker than `walk`."""
        waiting = [self.data]
        while waiting:
            data = waiting.pop()
            if isinstance(data, Map):
                yield YamlNode(self.source, data, data.start)
            inner = list(data.values()) if isinstance(data, Map) else data if isinstance(data, Seq) else []
            waiting += [one for one in reversed(inner) if isinstance(one, Map | Seq)]

    @property
    def key(self) -> Traced:
        return self._written(self.key_event).decoded(self.key_event.value)

    @property
    def text(self) -> Traced:
        """A scalar as text. Anything else is a gap."""
        written = self._written(self.event)
        if isinstance(self.data, Map | Seq) or self.event is None:
            return written.gap()
        return written.decoded(
            self.event.value if isinstance(self.event, yaml.ScalarEvent) else spell(self.data)
        )

    def words(self) -> list[Traced]:
        """Return a list's items as texts. Any other value is one gap."""
        is_list = isinstance(self.data, Seq) or not self
        return [item.text for item in self.items()] if is_list else [self.text.gap()]

    def variables(self) -> dict[str, Assignment]:
        """Return the variables of a mapping from names to values."""
        return {
            key: Assignment(node.key, node.text if node else node.key.gap())
            for key, node in self.entries().items()
        }

    def _written(self, event: Event) -> Traced:
        return self.source[event.start_mark.index : event.end_mark.index] if event else self.source[:0]


def yaml_comments(file: SourceFile) -> list[Comment]:
    """List the file's comments: whatever starts with # outside a scalar."""
    text, comments, position = file.text, [], 0
    for token in yaml.scan(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        start = token.start_mark.index
        if isinstance(token, yaml.ScalarToken) and token.style in ("|", ">"):
            start = text.find("\n", start) if "\n" in text[start : token.end_mark.index] else start
        for found in re.compile(r"#.*").finditer(text, position, max(start, position)):
            comments.append(Comment(found[0], file.at_offset(found.start())))
        position = max(position, token.end_mark.index)
    return comments


def _as_python_reads(value: Any, event: Event = None) -> Any:
    """Return the value as vLLM and the recipe tools read it. In YAML 1.1, `on` is true and `010` is 8."""
    if isinstance(value, Map):
        return {key: _as_python_reads(item, value.events[key][1]) for key, item in value.items()}
    if isinstance(value, Seq):
        return list(map(_as_python_reads, value, value.events))
    if not isinstance(event, yaml.ScalarEvent) or event.style or event.tag:
        return value
    read = _plain_in_yaml_1_1(event.value) if len(event.value) <= 300 else event.value
    return value if isinstance(value, Real) and not isinstance(read, str) else read


@lru_cache(maxsize=4096)
def _plain_in_yaml_1_1(text: str) -> Any:
    resolver = yaml.SafeLoader("")
    tag = resolver.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    if tag.endswith((":bool", ":int", ":float", ":null")):
        with suppress(ValueError):
            return resolver.construct_object(yaml.ScalarNode(tag, text))
    return text


def as_stored(data: Any) -> Any:
    """Return plain data as kubectl sends it (YAML 1.1), without the nulls that the API server drops."""
    return without_values(_as_python_reads(data), None)


def require(holder: Map, key: str, kind: type, what: str) -> Any:
    """Return the value under a key, which must be of this kind. A missing or blank one counts as empty."""
    value = holder.get(key)
    if value is None or value == "":
        return kind(holder.file, holder.start) if kind in (Map, Seq) else kind()
    if not isinstance(value, kind):
        raise Rule.CANNOT_IMPORT.error(f"{key} must be {what}", holder.value_at(key))
    return value


def embedded(text: str, at: Position) -> Scope:
    """Return a scope for reading a YAML value as a script, or as text with variables."""
    return Scope(SourceFile(at.file.name, text), at)
