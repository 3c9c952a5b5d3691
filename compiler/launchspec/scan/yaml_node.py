"""Read YAML into nodes that keep their positions, even from a template or with duplicate keys."""

from __future__ import annotations

import re
from collections.abc import Iterator, KeysView
from typing import Any, NamedTuple

import yaml

from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.yaml_reader import read_located
from launchspec.base.yaml_tree import Event, Map, Seq, spell
from launchspec.scan.yaml_input import as_python_reads
from launchspec.shell.traced import GAP, Assignment, Traced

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
            documents = _parse(readable, file)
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
    return documents, is_template, [] if is_template else errors


def _without_actions(text: str) -> str:
    """Blank out a template's actions and YAML's tags. Everything else keeps its position."""
    text = _ACTION_LINES.sub(lambda found: re.sub(".", " ", found[0]), text)
    text = re.sub(_ACTION, lambda found: GAP * len(found[0]), text)
    return _TAG.sub(lambda found: " " * len(found[0]), text)


def _parse(source: Traced, file: SourceFile) -> list[YamlNode]:
    return [
        YamlNode(source, data, data.start) for data, _ in read_located(file) if isinstance(data, Map | Seq)
    ]
