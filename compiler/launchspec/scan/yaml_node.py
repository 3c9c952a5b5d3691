"""Read a YAML input as its own tool does, keeping positions, even in a template or with duplicate keys."""

from __future__ import annotations

import re
from collections.abc import Iterator, KeysView
from typing import Any, NamedTuple

import yaml

from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.yaml_reader import read_documents
from launchspec.base.yaml_tree import Event, Map, Real, Seq, spell
from launchspec.shell.scope import Scope
from launchspec.shell.traced import GAP, Assignment, Traced
from launchspec.shell.words import Comment

_ACTION = r"\{\{-? ?/\*(?s:.{0,2000}?)\*/ ?-?\}\}|\{\{(?:[^{}]|\{[^{}]*\})*+\}\}|\{%[^%]*+%\}"
_ACTION_LINES = re.compile(rf"^[ \t]*(?:(?:{_ACTION})[ \t]*)+$", re.MULTILINE)
_TAG = re.compile(r"(?<=[:-] )![\w/!:.]+(?=\s)")
_MAX_REPAIRS = 30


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
        return as_python_reads(self.data, key)

    def entries(self) -> dict[str, YamlNode]:
        events = self.data.events if isinstance(self.data, Map) else {}
        return {key: YamlNode(self.source, self.data[key], *events[key][::-1]) for key in self.keys}

    def items(self) -> list[YamlNode]:
        pairs = zip(self.data, self.data.events, strict=True) if isinstance(self.data, Seq) else ()
        return [YamlNode(self.source, item, event) for item, event in pairs]

    def walk(self) -> Iterator[tuple[tuple[str, ...], YamlNode]]:
        """Yield this node and all within it, each with the keys that lead to it."""
        waiting: list[tuple[tuple[str, ...], YamlNode]] = [((), self)]
        while waiting:
            path, node = waiting.pop()
            yield path, node
            if isinstance(node.data, Map):
                waiting += [((*path, key), inner) for key, inner in reversed(node.entries().items())]
            elif isinstance(node.data, Seq):
                waiting += [(path, item) for item in reversed(node.items())]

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


def read_nodes(source: Traced) -> tuple[list[YamlNode], bool, list[SpecError]]:
    """Return the documents, whether they are a template's fixed parts, and the errors that were repaired."""
    file = source.file if source.text is source.file.text else SourceFile(source.file.name, source.text)
    errors: list[SpecError] = []
    readable, is_template = source, False
    while True:
        try:
            roots = read_documents(file)
            break
        except SpecError as error:
            errors.append(error)
        problem, text = errors[-1].problems[0], readable.text
        if problem.message.startswith("duplicate key") and len(errors) < _MAX_REPAIRS:
            # Most parsers take the later one, so the earlier gets a meaningless name.
            at = problem.positions[0]
            start = at.offset
            name = (chr(ord(GAP) + 16 + len(errors)) + GAP * at.length)[: at.length]
            text = text[:start] + name + text[start + at.length :]
        elif not is_template:
            text, is_template = _without_actions(text), True
        if text == readable.text:
            raise errors[0]
        readable, file = Traced(source.file, text, source.cells), SourceFile(file.name, text)
    documents = [YamlNode(readable, root, root.start) for root in roots if isinstance(root, Map | Seq)]
    return documents, is_template, [] if is_template else errors


def _without_actions(text: str) -> str:
    """Blank out a template's actions and YAML's tags. Everything else keeps its position."""
    text = _ACTION_LINES.sub(lambda found: re.sub(".", " ", found[0]), text)
    text = re.sub(_ACTION, lambda found: GAP * len(found[0]), text)
    return _TAG.sub(lambda found: " " * len(found[0]), text)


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
