"""Parse YAML into data with positions, using JSON's numbers, booleans and null.

The data is built from the C parser's events, so that depth and alias expansion are limited as it grows.
"""

from __future__ import annotations

import re
from typing import Any

import yaml

from launchspec.base.merge_conflicts import refuse_conflict_markers
from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Event, Map, Real, Seq, position_of

MAX_DEPTH = 64
MAX_ALIASED_VALUES = 200_000

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?").fullmatch
_KEYWORDS = {"true": True, "false": False, "null": None}
_TEXT_TAG = "tag:yaml.org,2002:str"
_DEFAULT_HINT = 'put text that holds ": ", " #" or starts with a symbol in quotes, and check the indentation'
# The rest of a value that commas split inside {...}: pieces with no ": ", up to the closing brace.
_REST_OF_VALUE = re.compile(r"(?:, *(?:[^,{}\[\]:#\"']|:(?![ ,}]))+(?=[,}]|$))*")
# A pattern in the lines around a syntax error, and the hint for it.
_HINTS = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^```", "remove the Markdown fence (```)"),
    ("\xa0", "the line holds a no-break space; type a plain one in its place"),
)


def read_documents(file: SourceFile) -> list[Any]:
    """Return the data of each document in the file, skipping empty documents."""
    return [data for data, _ in read_located(file)]


def read_located(file: SourceFile, is_spec: bool = False) -> list[tuple[Any, Position]]:
    """Return each document's data and position. With `is_spec`, also reject typos such as {a: x,y}."""
    refuse_conflict_markers(file)
    try:
        return _TreeBuilder(file, is_spec).documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, error) from None
    except yaml.reader.ReaderError as error:
        bad = yaml.reader.Reader.NON_PRINTABLE.search(file.text)
        raise Rule.BAD_YAML.error(
            f"not valid YAML: {error.reason}",
            file.at_offset(bad.start() if bad else 0),
            hint='remove the character, or write it as an escape in double quotes, such as "\\x1b"',
        ) from None


def plain_scalar(text: str) -> Any:
    """Parse an unquoted scalar as a boolean, null, number or string."""
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    number = _NUMBER(text)
    if number is None:
        return text
    return Real(text) if number.lastindex or text == "-0" or len(text) > 300 else int(text)


def too_deep(*at: Position) -> SpecError:
    return Rule.PAST_LIMIT.error(f"nested more than {MAX_DEPTH} levels deep", *at, hint="flatten the value")


def _syntax_error(file: SourceFile, error: yaml.MarkedYAMLError) -> SpecError:
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    positions = list(dict.fromkeys(Position(file, mark.line + 1, mark.column + 1) for mark in marks))
    near = "\n".join(line for at in positions for line in file.lines[max(0, at.line - 2) : at.line])
    hint = next((hint for pattern, hint in _HINTS if re.search(pattern, near, re.M)), _DEFAULT_HINT)
    if "nesting depth" in (error.problem or ""):
        return too_deep(*positions)
    context = f" ({error.context})" if error.context else ""
    return Rule.BAD_YAML.error(f"not valid YAML: {error.problem}{context}", *positions, hint=hint)


class _TreeBuilder:
    """Builds a file's documents from the parser's events."""

    def __init__(self, file: SourceFile, is_spec: bool) -> None:
        self.file = file
        self.next = _Parser(file.text).get_event
        self.is_spec = is_spec
        self.anchors: dict[str, tuple[Any, int, int, Event]] = {}  # value, size, height, event
        self.size = 0
        self.aliased = 0
        self.deepest = 0

    def documents(self) -> list[tuple[Any, Position]]:
        found = []
        while (event := self.next()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                root = self.next()
                self.anchors.clear()
                data = self.value(root, 0)
                if data != "":
                    found.append((data, position_of(self.file, root)))
        return found

    def make_error(self, message: str, *events: Event, hint: str) -> SpecError:
        return Rule.BAD_YAML.error(message, *(position_of(self.file, event) for event in events), hint=hint)

    def value(self, event: Event, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self.alias(event, depth)
        if event.tag and not (event.tag == _TEXT_TAG and kind is yaml.ScalarEvent):
            raise self.make_error(
                f"YAML tags such as {event.tag} are not supported", event, hint="remove it, or quote the text"
            )
        if event.anchor is None:
            return self.build(event, depth)
        size, outer, self.deepest = self.size, self.deepest, depth
        self.anchors.pop(event.anchor, None)
        data = self.build(event, depth)
        self.anchors[event.anchor] = data, self.size - size, self.deepest - depth, event
        self.deepest = max(outer, self.deepest)
        return data

    def build(self, event: Event, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            self.size += 1 + (len(event.value) >> 6)
            return event.value if event.style or event.tag else plain_scalar(event.value)
        self.size += 1
        self.check_depth(depth + 1, event)
        if kind is yaml.MappingStartEvent:
            return self.mapping(event, depth + 1)
        items = Seq(self.file, event)
        while type(item := self.next()) is not yaml.SequenceEndEvent:
            items.append(self.value(item, depth + 1))
            items.events.append(item)
        return items

    def check_depth(self, depth: int, event: Event) -> None:
        if depth > MAX_DEPTH:
            raise too_deep(position_of(self.file, event))
        self.deepest = max(self.deepest, depth)

    def alias(self, event: Event, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise self.make_error(
                f"alias *{event.anchor} has no finished anchor before it",
                event,
                hint="an alias cannot refer to itself or to another document; quote text that starts with *",
            )
        data, size, height, anchored = self.anchors[event.anchor]
        # An alias of quoted text counts as quoted.
        event.style, event.tag = getattr(anchored, "style", None), anchored.tag
        self.check_depth(depth + height, event)
        self.size += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            raise Rule.PAST_LIMIT.error(
                f"aliases expand to more than {MAX_ALIASED_VALUES:,} values",
                position_of(self.file, event),
                hint="share settings through a base or an overlay instead",
            )
        return data

    def mapping(self, start: Event, depth: int) -> Map:
        entries = Map(self.file, start)
        written: dict[str, Event] = {}
        event = None
        while type(key_event := self.next()) is not yaml.MappingEndEvent:
            if type(key_event) is not yaml.ScalarEvent:
                raise self.make_error(
                    "a key must be plain text", key_event, hint='quote a value that starts with "{{"'
                )
            key = key_event.value
            if key in written:
                raise self.make_error(
                    f'duplicate key "{key}"',
                    written[key],
                    key_event,
                    hint="keep one of them, or put --- between two documents",
                )
            written[key] = key_event
            self.size += len(key) >> 6
            before, event = event, self.next()
            data = self.value(event, depth)
            if data == "" and start.flow_style and self.is_spec:
                _check_key_without_value(self.file, before, key_event, event)
            if key == "<<" and not key_event.style:
                self.merge(entries, data, event)
            else:
                entries[key] = data
                entries.events[key] = key_event, event
        return entries

    def merge(self, entries: Map, data: Any, event: Event) -> None:
        for source in data if isinstance(data, Seq) else [data]:
            if not isinstance(source, Map):
                raise self.make_error("<< merges only mappings", event, hint="point it at a mapping's anchor")
            for key, value in source.items():
                if key not in entries:
                    entries[key] = value
                    entries.events[key] = source.events[key]


def _check_key_without_value(file: SourceFile, before: Event | None, key: Event, value: Event) -> None:
    """Raise a SpecError if a key with no value inside {...} is a typo, as in {a: x,y} or {a:1}.

    `before` is the value of the previous key.
    """
    end = key.end_mark
    line = file.lines[end.line] if end.line < len(file.lines) else ""
    if value.style or value.tag or line[end.column :].lstrip().startswith(":"):
        return
    if before and (text := getattr(before, "value", "")):
        same_line = before.end_mark.line == end.line
        no_space_after_comma = same_line and key.start_mark.column == before.end_mark.column + 1
        if no_space_after_comma or key.style or not before.style:
            rest = _REST_OF_VALUE.match(line, before.end_mark.column) if same_line else None
            whole = text + ((rest and rest[0].rstrip()) or f",{key.value}")
            raise Rule.BAD_YAML.error(
                f'inside {{...}} a comma ends a value, so "{key.value[:60]}" is read as a key of its own',
                position_of(file, key),
                hint=f'put the whole value in quotes, as in "{whole[:100]}"; a key needs a colon and a value',
            )
    if not key.style and (unspaced := re.match(r"([^:=]+)[:=](.+)", key.value[:100])):
        raise Rule.BAD_YAML.error(
            f'"{unspaced[0]}" is read as one key with no value',
            position_of(file, key),
            hint=f"write {unspaced[1]}: {unspaced[2]}, with a colon and a space",
        )
