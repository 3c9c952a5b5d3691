"""Expand a script's words approximately, where some variables differ by branch or are unknown.

`exact.py` gives a value exactly or not at all. This keeps what it can, with gaps for the rest.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from launchspec.base.late_text import Variable
from launchspec.shell.scope import Opaque, Plain, Segment, VariableRef
from launchspec.shell.traced import GAP, Gap, Traced

# A list of words is one text with this between them, so that a gap may hold several.
BREAK = "\U000f0001"
# Marks a quoted word, so that an empty one such as "" is not dropped.
QUOTED = "\U000f0002"
MAX_VALUE = 2**16

# ${A[@]}, ${A[@]+"${A[@]}"}, ${A[@]:-}, $@ and $1, the last two also with a default.
_LIST = re.compile(r'\$\{(\w+)\[([@*])\](?::?\+"?\$\{\1\[@\]\}"?|:?-)?\}')
_ARGUMENT = re.compile(r"\$(?:([@*1-9])|\{([@*1-9])(?::?-([^{}]*))?\})")
_PATH_OF_PROGRAM = re.compile(r"(?:\$\(|`) *(?:which|command -v|type -[pP]) +(vllm|python[\d.]*) *[)`]")
_HOLDS_COMMAND = re.compile(rf"vllm[\s{BREAK}]+serve|vllm\.entrypoints")
_HOLDS_FLAGS = re.compile(rf"(?:^|[\s{BREAK}{QUOTED}])--[A-Za-z]|{_HOLDS_COMMAND.pattern}")
_LOST_COMMAND, _LOST_FLAGS = Variable("...command"), Variable("...flags")
_PLAIN_DEFAULT = re.compile(r"[\w./:@][\w./:@,+-]*")
_QUOTES = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*+(?:"|(\Z))""", re.DOTALL)


def _change_with_options(text: Traced, change: Callable[[Traced], Traced]) -> Traced:
    """Apply a change to the text, and to every option of its gaps."""
    changed = {}
    for index, gap in text.gaps():
        options = tuple(_change_with_options(option, change) for option in gap.options)
        # `merge` knows a gap that two branches share by the identity of its options.
        if options != gap.options:
            changed[index] = gap._replace(options=options)
    if changed:
        cells = [changed.get(index, cell) for index, cell in enumerate(text.cells)]
        text = Traced(text.file, text.text, cells, text.start)
    return change(text)


def _split(text: Traced) -> Traced:
    """Put a word break in place of each run of blanks, as bash does outside quotes."""
    return _change_with_options(text, lambda part: part.sub(r"[ \t\n]+", lambda _: BREAK))


def unsplit(text: Traced) -> Traced:
    """Join a list of words with spaces."""
    return _change_with_options(
        text, lambda part: part.sub(f"[{BREAK}{QUOTED}]", lambda m: " " * (m[0] == BREAK))
    )


def words_of(line: Traced) -> list[Traced]:
    return [word.sub(QUOTED, lambda _: "") for word in line.find_all(f"[^{BREAK}]+")]


def spellings(text: Traced) -> Iterator[str]:
    """Yield the text, and every text that its gaps may hold."""
    yield text.by_default
    for _, gap in text.gaps():
        for option in gap.options:
            yield from spellings(option)


def holds_flags(text: Traced) -> bool:
    return any(map(_HOLDS_FLAGS.search, spellings(text)))


def too_long(pieces: Sequence[Traced], here: Traced) -> Traced:
    """Return the gap that stands for a value beyond MAX_VALUE. It tells what was lost with the value."""
    texts = [text for piece in pieces for text in spellings(piece)]
    if any(map(_HOLDS_COMMAND.search, texts)) or any(lacks_flags(piece, True) for piece in pieces):
        return here.gap(_LOST_COMMAND)
    has_flags = any(map(_HOLDS_FLAGS.search, texts)) or any(map(lacks_flags, pieces))
    return here.gap(_LOST_FLAGS) if has_flags else here.gap()


def lacks_flags(text: Traced, only_command: bool = False) -> bool:
    """Tell whether the text has a value that was too long to keep, and held flags or vLLM's command."""
    lost = (_LOST_COMMAND,) if only_command else (_LOST_COMMAND, _LOST_FLAGS)
    return any(
        gap.variable in lost or any(lacks_flags(option, only_command) for option in gap.options)
        for _, gap in text.gaps()
    )


def without_options(text: Traced) -> Traced:
    """Drop the options of the text's gaps."""
    if GAP not in text.text:
        return text
    cells = list(text.cells)
    for index, gap in text.gaps():
        cells[index] = Gap(gap.offset, gap.variable)
    return Traced(text.file, text.text, cells, text.start)


def variants(text: Traced) -> Iterator[Traced]:
    """Yield the text with each option of each gap in turn. Other gaps stay, so branches never mix."""
    rest = without_options(text)
    for index, gap in text.gaps():
        for option in gap.options:
            for filling in without_options(option), *variants(option):
                yield rest[:index] + filling + rest[index + 1 :]


def merge(name: str, values: Sequence[Traced]) -> Traced:
    """Merge the values of several branches: their common beginning, and a gap for the rest."""
    first = values[0]
    if all(value is first for value in values):
        return first
    columns = zip(*(zip(value.text, value.cells, strict=True) for value in values), strict=False)
    shortest = min(len(value.text) for value in values)
    same = next((index for index, column in enumerate(columns) if len(set(column)) > 1), shortest)
    rests = [value[same:] for value in dict.fromkeys(values)]
    first_characters = {rest.text[0] for rest in rests if rest.text}
    if not first_characters:
        return first
    blank = min(first_characters) if same and first_characters <= {" ", "\n", BREAK} else ""
    return first[:same] + blank + first.gap(Variable(name), rests)


class Reference(NamedTuple):
    """A use of a variable, and the value that it had there if the file had set it."""

    written: Traced  # the name; for a list or an argument, the whole reference
    value: Traced | None


class Expander:
    """Expands the segments of words in `source`, and adds each variable that it uses to `read`."""

    def __init__(self, source: Traced, values: Mapping[str, Traced], read: set[str]) -> None:
        self.source = source
        self.values = values
        self.read = read
        # The variables that ${NAME:=word} has assigned.
        self.assigned: dict[str, Traced] = {}
        # If this is a list, each reference is added to it.
        self.references: list[Reference] | None = None
        self.has_list = False
        self._start = self._cursor = self._end = 0

    def expand(self, segments: Iterable[Segment], start: int, end: int) -> Traced:
        self._start, self._cursor, self._end, self.has_list = start, start, end, False
        return self._expand_all(segments)

    def _expand_all(self, segments: Iterable[Segment], splitting: bool = False) -> Traced:
        here = self.source[self._cursor : self._cursor]
        pieces = [self._expand_one(segment, splitting) for segment in segments]
        is_too_long = sum(piece.weight for piece in pieces) > MAX_VALUE
        return too_long(pieces, here) if is_too_long else here.join(pieces)

    def _expand_one(self, segment: Segment, splitting: bool) -> Traced:
        if isinstance(segment, Plain):
            found = self.source.text.find(segment.text, self._cursor, self._end)
            if found < 0:
                return self.source[self._cursor : self._end].decoded(segment.text)
            self._cursor = found + len(segment.text)
            text = self.source[found : self._cursor]
            return _split(text) if splitting and not segment.quoted else text
        here = self.source[segment.offset : segment.offset + 1]
        self._cursor = max(self._cursor, segment.offset + 1)
        if isinstance(segment, Opaque):
            return self._opaque(segment.offset, here)
        self._cursor = max(self._cursor, segment.offset + len(segment.name))
        return self._reference(segment, here)

    def _reference(self, reference: VariableRef, here: Traced) -> Traced:
        name, operator = reference.name, reference.operator
        self.read.add(name)
        value = self.values.get(name)
        if self.references is not None:
            written = self.source[reference.offset : reference.offset + len(name) + 2]
            self.references.append(Reference(written.decoded(name), value))
        if value and not reference.quoted:
            value = _split(value)
        if operator[-1:] in ("", "?"):
            return value or here.gap(Variable(name, None if operator else "", operator == ":?"))
        word = self._expand_all(reference.word, splitting=not reference.quoted)
        if value and (value.text.strip(GAP) or not value.text):
            is_set = bool(value.text) or operator[0] != ":"
            result = (word if is_set else here[:0]) if operator[-1] == "+" else value if is_set else word
        elif operator[-1] == "+" or value:
            result = here.gap(Variable(name), [value, word] if value and operator[-1] != "+" else [word])
        elif not word.text or _PLAIN_DEFAULT.fullmatch(word.text):
            result = here.gap(Variable(name, word.text, operator[0] == ":"))
        else:
            result = word
        if operator[-1] == "=":
            self.assigned[name] = unsplit(result)
        return result

    def _opaque(self, offset: int, here: Traced) -> Traced:
        text = self.source.text
        if text.startswith("`#", offset):
            return here[:0]
        if found := _PATH_OF_PROGRAM.match(text, offset):
            self._cursor = found.end()
            return self.source.group(found, 1)
        if found := _LIST.match(text, offset):
            self.read.add(found[1])
            value, which = self.values.get(found[1]) or here.gap(Variable(found[1])), found[2]
        elif found := _ARGUMENT.match(text, offset):
            which = found[1] or found[2]
            default = [self.source.group(found, 3).sub(r"\$\w+", lambda _: GAP)] if found[3] else []
            value = self.values.get("@" if which in "@*" else which) or here.gap(options=default)
        else:
            return here.gap()
        self._cursor = found.end()
        if self.references is not None:
            self.references.append(Reference(self.source.group(found), value))
        self.has_list |= which == "@"
        if not any(quote[1] is not None for quote in _QUOTES.finditer(text, self._start, offset)):
            return _split(value)
        return value if which == "@" else unsplit(value)
