"""What the words of a script expand to, where some variables differ by branch and some are open.

`load/_envfile` gives a value exactly or not at all. This keeps what it can, with gaps for the rest.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from launchspec.base.late_text import Variable
from launchspec.shell.scope import Opaque, Plain, Reference, Segment
from launchspec.shell.traced import GAP, Gap, Traced

# A list of words is one text with this between them, so that a gap may hold several.
BREAK = "\U000f0001"
# It keeps a word that is only quotes from vanishing.
QUOTED = "\U000f0002"
MAX_VALUE = 2**16

# ${A[@]}, ${A[@]+"${A[@]}"}, ${A[@]:-}, $@ and $1, the last two also with a default.
_LIST = re.compile(r'\$\{(\w+)\[([@*])\](?::?\+"?\$\{\1\[@\]\}"?|:?-)?\}')
_ARGUMENT = re.compile(r"\$(?:([@*1-9])|\{([@*1-9])(?::?-([^{}]*))?\})")
_HOLDS_FLAGS = re.compile(rf"(?:^|[\s{BREAK}{QUOTED}])--[A-Za-z]|vllm[\s{BREAK}]+serve|vllm\.entrypoints")
_PLAIN_DEFAULT = re.compile(r"[\w./:@][\w./:@,+-]*")
_QUOTES = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*+(?:"|(\Z))""", re.DOTALL)


def within_options(text: Traced, change: Callable[[Traced], Traced]) -> Traced:
    """The text after a change that is made to all that its gaps may hold too."""
    cells = list(text.cells)
    for index, gap in text.gaps():
        cells[index] = gap._replace(options=tuple(within_options(one, change) for one in gap.options))
    return change(Traced(text.file, text.text, cells, text.start))


def split(text: Traced) -> Traced:
    return within_options(text, lambda one: one.sub(r"[ \t\n]+", lambda _: BREAK))


def unsplit(text: Traced) -> Traced:
    return within_options(text, lambda one: one.sub(f"[{BREAK}{QUOTED}]", lambda m: " " * (m[0] == BREAK)))


def words_of(line: Traced) -> list[Traced]:
    return [word.sub(QUOTED, lambda _: "") for word in line.find_all(f"[^{BREAK}]+")]


def spellings(text: Traced) -> Iterator[str]:
    """The text, and all that its gaps may hold."""
    yield text.by_default
    for _, gap in text.gaps():
        for option in gap.options:
            yield from spellings(option)


def holds_flags(text: Traced) -> bool:
    return any(map(_HOLDS_FLAGS.search, spellings(text)))


def closed(text: Traced) -> Traced:
    """The text with no options in its gaps."""
    cells = list(text.cells)
    for index, gap in text.gaps():
        cells[index] = Gap(gap.offset, gap.variable)
    return Traced(text.file, text.text, cells, text.start)


def variants(text: Traced) -> Iterator[Traced]:
    """The text with each option of each gap in turn. The other gaps stay, so no two branches are mixed."""
    rest = closed(text)
    for index, gap in text.gaps():
        for option in gap.options:
            for filling in closed(option), *variants(option):
                yield rest[:index] + filling + rest[index + 1 :]


def merge(name: str, values: Sequence[Traced]) -> Traced:
    """One value for those of several branches: what they start with, and a gap for the rest."""
    first = values[0]
    if all(value is first for value in values):
        return first
    columns = zip(*(zip(value.text, value.cells, strict=True) for value in values), strict=False)
    shortest = min(len(value.text) for value in values)
    same = next((index for index, column in enumerate(columns) if len(set(column)) > 1), shortest)
    rests = [value[same:] for value in dict.fromkeys(values)]
    leads = {rest.text[0] for rest in rests if rest.text}
    if not leads:
        return first
    blank = min(leads) if same and leads <= {" ", "\n", BREAK} else ""
    return first[:same] + blank + first.gap(Variable(name), rests)


class Expander:
    """Expands the segments of words that stand in `source`."""

    def __init__(self, source: Traced, values: Mapping[str, Traced], read: set[str]) -> None:
        self.source = source
        self.values = values
        self.read = read
        # What ${NAME:=word} has assigned.
        self.assigned: dict[str, Traced] = {}
        self.has_list = False
        self._start = self._cursor = self._end = 0

    def expand(self, segments: Iterable[Segment], start: int, end: int) -> Traced:
        self._start, self._cursor, self._end, self.has_list = start, start, end, False
        return self._all(segments)

    def _all(self, segments: Iterable[Segment], splitting: bool = False) -> Traced:
        here = self.source[self._cursor : self._cursor]
        pieces = [self._one(segment, splitting) for segment in segments]
        return here.gap() if sum(piece.weight for piece in pieces) > MAX_VALUE else here.join(pieces)

    def _one(self, segment: Segment, splitting: bool) -> Traced:
        if isinstance(segment, Plain):
            found = self.source.text.find(segment.text, self._cursor, self._end)
            if found < 0:
                return self.source[self._cursor : self._end].decoded(segment.text)
            self._cursor = found + len(segment.text)
            text = self.source[found : self._cursor]
            return split(text) if splitting and not segment.quoted else text
        here = self.source[segment.offset : segment.offset + 1]
        self._cursor = max(self._cursor, segment.offset + 1)
        if isinstance(segment, Opaque):
            return self._opaque(segment.offset, here)
        self._cursor = max(self._cursor, segment.offset + len(segment.name))
        return self._reference(segment, here)

    def _reference(self, reference: Reference, here: Traced) -> Traced:
        name, operator = reference.name, reference.operator
        self.read.add(name)
        value = self.values.get(name)
        if value and not reference.quoted:
            value = split(value)
        if operator[-1:] in ("", "?"):
            return value or here.gap(Variable(name, None if operator else "", operator == ":?"))
        word = self._all(reference.word, splitting=not reference.quoted)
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
        if found := _LIST.match(text, offset):
            self.read.add(found[1])
            value, how = self.values.get(found[1]) or here.gap(Variable(found[1])), found[2]
        elif found := _ARGUMENT.match(text, offset):
            how = found[1] or found[2]
            default = [self.source.group(found, 3).sub(r"\$\w+", lambda _: GAP)] if found[3] else []
            value = self.values.get("@" if how in "@*" else how) or here.gap(options=default)
        else:
            return here.gap()
        self._cursor = found.end()
        self.has_list |= how == "@"
        if not any(quote[1] is not None for quote in _QUOTES.finditer(text, self._start, offset)):
            return split(value)
        return value if how == "@" else unsplit(value)
