"""Text that keeps each character's position in the user's file, however often it is unquoted."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from launchspec.base.late_text import Part, Parts, Variable, join_parts, with_nested
from launchspec.base.problems import Position, SourceFile
from launchspec.shell.words import Text, Word

# The character that stands for a part that is known only at start.
GAP = "\U000f0000"
# A gap that is no variable, such as the output of a command.
UNKNOWN = Variable("...")

# An option costs as much time as this many characters.
_OPTION_WEIGHT = 100
_RUN = re.compile(rf"[\w.-]+|{GAP}")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
# The control characters that a backslash and a letter stand for.
_ESCAPES = {
    "plain": {},
    "compose": {"n": "\n", "t": "\t"},
    "systemd": {"n": "\n", "t": "\t", "r": "\r", "s": " "},
}

QUOTED_PART = re.compile(r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.""", re.DOTALL)
WRITTEN_WORD = re.compile(rf"(?:{QUOTED_PART.pattern}|\S)++", re.DOTALL)


class Gap(NamedTuple):
    """A part of a text whose value is known only at start."""

    offset: int
    variable: Variable = UNKNOWN
    # Its values in those branches of a script that spell them out.
    options: tuple[Traced, ...] = ()
    weight: int = 0  # of the options


class Traced:
    """A text with a cell for each character: its offset in the file, or a `Gap`."""

    __slots__ = ("cells", "file", "start", "text")

    def __init__(self, file: SourceFile, text: str, cells: Sequence[int | Gap], start: int = 0) -> None:
        self.file = file
        self.text = text
        self.cells = cells
        self.start = start if not cells else cells[0] if isinstance(cells[0], int) else cells[0].offset

    @classmethod
    def of(cls, file: SourceFile) -> Traced:
        return cls(file, file.text, range(len(file.text)))

    def __repr__(self) -> str:
        return f"Traced({self.text!r})"

    def __getitem__(self, span: slice) -> Traced:
        cells = self.cells[span]
        near = (
            self.cells[min(span.start or 0, len(self.cells) - 1)] if self.cells and not cells else self.start
        )
        return Traced(self.file, self.text[span], cells, near if isinstance(near, int) else near.offset)

    def __add__(self, other: Traced | str) -> Traced:
        return self.join((self, self[len(self.text) :].with_text(other) if isinstance(other, str) else other))

    def join(self, pieces: Iterable[Traced], between: str = "") -> Traced:
        """Join the pieces. An empty result has this text's position."""
        pieces = list(pieces)
        if between:
            pieces = [part for piece in pieces for part in (piece.with_text(between), piece)][1:]
        cells = tuple(chain.from_iterable(piece.cells for piece in pieces))
        return Traced(self.file, "".join(piece.text for piece in pieces), cells, self.start)

    def adopted(self, other: Traced) -> Traced:
        """Return a text of another file in a form that can be joined with this file's texts."""
        shift = self.file.include(other.file)
        cells = [c + shift if isinstance(c, int) else Gap(c.offset + shift, c.variable) for c in other.cells]
        return Traced(self.file, other.text, cells, other.start + shift) if shift else other

    def with_text(self, text: str) -> Traced:
        """Return new text at the same source position."""
        return Traced(self.file, text, (self.start,) * len(text), self.start)

    def gap(self, variable: Variable = UNKNOWN, options: Iterable[Traced] = ()) -> Traced:
        """Return a gap at this text's position."""
        kept = tuple(option for option in options if option.text)
        return Traced(
            self.file,
            GAP,
            (Gap(self.start, variable, kept, sum(option.weight + _OPTION_WEIGHT for option in kept)),),
        )

    def decoded(self, text: str) -> Traced:
        """Trace `text`, which a parser made from this one by removing quotes, escapes or indentation."""
        if (found := self.text.find(text)) >= 0:
            return self[found : found + len(text)]
        cells: list[int | Gap] = []
        cursor = 0
        for run in _RUN.finditer(text):
            found = self.text.find(run[0], cursor)
            near = self[max(found, cursor) : max(found, cursor) + 1].start
            cells += [near] * ((run.end() if found < 0 else run.start()) - len(cells))
            if found >= 0:
                cursor = found + len(run[0])
                cells += self.cells[found:cursor]
        cells += [self[cursor : cursor + 1].start] * (len(text) - len(cells))
        return Traced(self.file, text, cells, self.start)

    def with_parts(self, parts: Parts) -> Traced:
        """Return text that was read from this one, with a gap for each of its variables."""
        text = self.decoded(with_gaps(parts))
        variables = (part for part in parts if isinstance(part, Variable))
        return text.sub(GAP, lambda found: text.group(found).gap(next(variables, UNKNOWN)))

    def sub(self, pattern: re.Pattern[str] | str, change: Callable[[re.Match[str]], Traced | str]) -> Traced:
        pieces: list[Traced] = []
        done = 0
        for match in (re.compile(pattern) if isinstance(pattern, str) else pattern).finditer(self.text):
            new = change(match)
            pieces += (
                self[done : match.start()],
                self.group(match).with_text(new) if isinstance(new, str) else new,
            )
            done = match.end()
        return self.join((*pieces, self[done:])) if pieces else self

    def group(self, match: re.Match[str], group: int = 0) -> Traced:
        """Return the part of this text that a match covers."""
        return self[match.start(group) : match.end(group)]

    def find_all(self, pattern: re.Pattern[str] | str) -> list[Traced]:
        return [self.group(match) for match in re.finditer(pattern, self.text)]

    def partition(self, separator: str) -> tuple[Traced, Traced | None]:
        index = self.text.find(separator)
        return (self, None) if index < 0 else (self[:index], self[index + len(separator) :])

    def gaps(self) -> Iterator[tuple[int, Gap]]:
        for match in re.finditer(GAP, self.text) if GAP in self.text else ():
            cell = self.cells[match.start()]
            yield match.start(), Gap(cell) if isinstance(cell, int) else cell

    def variable_names(self) -> list[str]:
        """List the variables that it reads at start, with those that their defaults read."""
        return [variable.name for _, gap in self.gaps() for variable in with_nested(gap.variable)]

    def mentions(self, word: str) -> bool:
        """Tell whether this lower-case word is in its text, or in a variable's name or default."""
        return any(word in str(part).lower() for part in self.parts)

    @property
    def weight(self) -> int:
        """The length, plus that of all the options of its gaps."""
        return len(self.text) + sum(gap.weight for _, gap in self.gaps())

    @property
    def known(self) -> str | None:
        """The text, or None if it has a gap."""
        return None if GAP in self.text else self.text

    @property
    def parts(self) -> Parts:
        if GAP not in self.text:
            return (self.text,) if self.text else ()
        first, *rest = self.text.split(GAP)
        parts: list[Part] = [first]
        for (_, gap), text in zip(self.gaps(), rest, strict=True):
            parts += gap.variable, text
        return join_parts(parts)

    @property
    def by_default(self) -> str:
        """The text with each variable at its default. Any other gap stays."""
        if GAP not in self.text:
            return self.text
        return "".join(part if isinstance(part, str) else part.default_text or GAP for part in self.parts)

    @property
    def at(self) -> Position:
        return self.file.at_offset(self.start, max(1, len(self.text)))

    def word(self) -> Word:
        return Word(self.parts, self.at)


class Assignment(NamedTuple):
    """An environment variable that a process gets."""

    name: Traced
    value: Traced


def with_gaps(text: Text) -> str:
    """Spell the text with a gap for each part that is not literal."""
    return "".join([piece if isinstance(piece, str) else GAP for piece in text])


def split_words(line: Traced, dialect: Literal["plain", "compose", "systemd"] = "plain") -> list[Traced]:
    """Split a line that has quotes and backslashes but no other syntax, and remove them."""

    def unquoted(part: Traced) -> Traced:
        body = part if part.text[0] == "\\" else part[1:-1]
        if part.text[0] == "'" and dialect != "systemd":
            return body
        return body.sub(_ESCAPE, lambda escape: _ESCAPES[dialect].get(escape[1], escape[1]))

    def unquoted_word(word: Traced) -> Traced:
        return word.sub(QUOTED_PART, lambda found: unquoted(word.group(found)))

    return list(map(unquoted_word, line.find_all(WRITTEN_WORD)))
