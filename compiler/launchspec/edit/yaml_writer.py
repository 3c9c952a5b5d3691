"""Format plain data as YAML that both the spec reader and editors read back unchanged.

Every new spec, and everything that an edit inserts, is formatted here.
"""

from __future__ import annotations

import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from ruamel.yaml import events
from ruamel.yaml.emitter import Emitter
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver

from launchspec.base.yaml_reader import plain_scalar
from launchspec.base.yaml_tree import Real
from launchspec.pipeline.resolve.layers.ambiguous_text import is_ambiguous

# Given a value and the column where it would start, decides whether it is written on lines of its own.
Spreads = Callable[[Any, int], bool]

_TEXT = VersionedResolver.DEFAULT_SCALAR_TAG
_EDITORS = VersionedResolver((1, 1)), VersionedResolver((1, 2))
# Some editors read these as numbers, though ruamel.yaml does not: 8000:80, 1,024, .5e3 and a lone dot.
_NUMERIC = re.compile(r"[\d:,]+|[-+]?\.(\d+[eE]\d+)?").fullmatch
# YAML needs no quotes for most other symbols either, but people would wonder what they mean.
_LOOKS_PLAIN = re.compile(r"[\w/.@+=,:;()'* -]+|\$expand|\$literal", re.ASCII).fullmatch
_NEEDS_ESCAPES = re.compile(r'["\\]').search
# The characters that YAML allows only as an escape, or reads as a line end.
_UNPRINTABLE = re.compile("[^\t -~\xa0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd\U00010000-\U0010ffff]")


class Inline(dict[str, Any]):
    """A mapping that stays on one line."""


def inline(value: Any) -> str:
    """Format the value on one line, valid both inside and outside braces."""
    return _emit(_events([value], lambda value, column: False))[0][1:-1]


def block(value: Any, spreads: Spreads | None = None, wrap_after: int = sys.maxsize) -> list[str]:
    """Format a mapping or a list as unindented lines.

    A mapping in braces continues on a new line once it has passed the column `wrap_after`.
    """
    lines = _emit(_events(value, spreads or _has_mappings, spread=True), wrap_after) if value else []
    return [line.removeprefix("  ") for line in lines] if isinstance(value, list) else lines


def nested(key: str, lines: Iterable[str]) -> list[str]:
    """Indent the lines under a key."""
    return [f"{inline(key)}:", *indented(lines, 2)]


def indented(lines: Iterable[str], columns: int) -> list[str]:
    return [line and " " * columns + line for line in lines]


def comment(text: str) -> str:
    """Replace the characters that a YAML comment cannot contain with spaces. `text` includes its #."""
    return _UNPRINTABLE.sub(" ", text).rstrip()


def document(data: dict[str, Any], comments: Iterable[str] = ()) -> str:
    """Format a whole file: the comments, and then the data."""
    return "\n".join([*map(comment, comments), *block(data), ""])


def _has_mappings(value: Any, column: int) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict) for item in value)
    return isinstance(value, dict) and not isinstance(value, Inline)


def _events(value: Any, spreads: Spreads, column: int = 0, spread: bool = False) -> Iterator[events.Event]:
    """Yield the emitter's events. `column` is that of the members. Without `spread`, all is on one line."""

    def member(item: Any, lead: int) -> Iterator[events.Event]:
        return _events(item, spreads, column + 2, spread and spreads(item, column + lead))

    if isinstance(value, dict):
        yield events.MappingStartEvent(None, None, True, flow_style=not spread)
        for key, item in value.items():
            yield _scalar(key)
            yield from member(item, len(f"{key}: "))
        yield events.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield events.SequenceStartEvent(None, None, True, flow_style=not spread)
        for item in value:
            yield from member(item, len("- "))
        yield events.SequenceEndEvent()
    else:
        yield _scalar(value, spread)


def _scalar(value: Any, spread: bool = False) -> events.ScalarEvent:
    if not isinstance(value, str):
        text, style = value.text if isinstance(value, Real) else json.dumps(value), None
    elif spread and _can_be_block_scalar(value):
        text, style = value, "|"
    else:
        plain = _LOOKS_PLAIN(value) and _reads_as_text(value)
        text, style = value, None if plain else "'" if value.isprintable() and _NEEDS_ESCAPES(value) else '"'
    return events.ScalarEvent(None, _TEXT, (True, True, True), text, style=style)


@lru_cache(maxsize=4096)
def _reads_as_text(text: str) -> bool:
    """Tell whether the spec reader, YAML 1.1 and YAML 1.2 all read the unquoted text as a string."""
    if is_ambiguous(text):
        return False
    tags = (editor.resolve(ScalarNode, text, (True, False)) for editor in _EDITORS)
    return plain_scalar(text) is text and not _NUMERIC(text) and all(tag == _TEXT for tag in tags)


def _can_be_block_scalar(text: str) -> bool:
    """Tell whether the text has several lines, and no space or character that `|` would hide."""
    lines = text.removesuffix("\n").split("\n")
    visible = all(line == line.rstrip() and not _UNPRINTABLE.search(line) for line in lines)
    return len(lines) > 1 and visible and bool(lines[0][:1].strip() and lines[-1])


class _Emitter(Emitter):
    """ruamel.yaml's emitter, with the layout of specs."""

    # The spec reader parses YAML 1.1, which needs more quotes between braces.
    use_version = (1, 1)

    def __init__(self, stream: io.StringIO, wrap_after: int) -> None:
        # No width: ruamel.yaml would break lines inside keys and text, too.
        super().__init__(stream, width=sys.maxsize, allow_unicode=True, block_seq_indent=2)
        self.best_sequence_indent = 4
        self._wrap_after = wrap_after

    def choose_scalar_style(self) -> Any:
        """Prefer double quotes, unless single quotes avoid escapes."""
        style = super().choose_scalar_style()
        return '"' if style == "'" and not _NEEDS_ESCAPES(self.event.value) else style

    def process_scalar(self) -> None:
        if self.simple_key_context and self.flow_level == 1 and self.column > self._wrap_after:
            self.write_indent()
        super().process_scalar()


def _emit(content: Iterable[events.Event], wrap_after: int = sys.maxsize) -> list[str]:
    stream = io.StringIO()
    emitter = _Emitter(stream, wrap_after)
    for event in events.StreamStartEvent(), events.DocumentStartEvent(), *content, events.DocumentEndEvent():
        emitter.emit(event)
    return stream.getvalue().split("\n")[:-1]
