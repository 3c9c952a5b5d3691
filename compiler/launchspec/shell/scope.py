"""Track a file's variables and expand references to them, keeping what is known only at start."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from launchspec.base.late_text import NestedDefault, Variable, default_of
from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.shell.words import Choice, Comment, Text, as_parts, join_text, known_text, variables_in

MAX_NESTING = 40
# A limit is needed, since each line may double the value of the one before.
MAX_EXPANDED = 32 * 2**20


class Plain(NamedTuple):
    """Literal text within a word."""

    text: str
    quoted: bool = True


class VariableRef(NamedTuple):
    """$NAME, or ${NAME<operator>word}."""

    name: str
    offset: int
    operator: str = ""
    word: tuple[Segment, ...] = ()
    quoted: bool = True


class Opaque(NamedTuple):
    """A part of a word whose value only the running shell knows."""

    reason: str
    offset: int
    assigns: tuple[str, ...] = ()


Segment = Plain | VariableRef | Opaque


class Binding(NamedTuple):
    """The value that a file has given one variable."""

    value: Text | SpecError  # the error says why it is not known
    at: Position
    exported: bool = False


def _size(text: Text, depth: int = 0) -> int:
    if depth > MAX_NESTING:
        return MAX_EXPANDED
    size = 0
    for piece in text:
        if isinstance(piece, Choice):
            size += 200 + _size(piece.on or (), depth + 1) + _size(piece.off or (), depth + 1)
        else:
            default = piece if isinstance(piece, str) else piece.default or ""
            length = _size(default.parts, depth + 1) if isinstance(default, NestedDefault) else len(default)
            size += length if isinstance(piece, str) else 200 + length
    return size


class Scope:
    """The variables of one file, read in one dialect."""

    def __init__(self, file: SourceFile, anchor: Position | None = None) -> None:
        """Start empty. `anchor` is the text's position in another file, as for a YAML value."""
        self.file = file
        self.entries: dict[str, Binding] = {}
        self.removed: set[str] = set()
        # Set after a line such as `source other.env`. It applies to each variable that is not assigned later.
        self.unknown_reason: SpecError | None = None
        # An error for each thing that the file does besides setting variables.
        self.effects: list[SpecError] = []
        # Lines that nobody would write on purpose in this dialect.
        self.unusual_lines: list[Position] = []
        self.comments: list[Comment] = []
        # The variables that later lines refer to.
        self.read: dict[str, None] = {}
        # Whether reading a variable that is not set stops the file, as after `set -u`.
        self.unset_stops = False
        # The expansions that stop the file if a variable is missing, even where their result is not kept.
        self.needs: list[tuple[Text, Position]] = []
        self._surely_set: tuple[str, ...] = ()
        self._anchor = anchor
        self._expanded = 0
        self._assigned_since_unknown: set[str] = set()

    def at(self, offset: int, length: int = 1) -> Position:
        at = self.file.at_offset(offset, length)
        if self._anchor is None:
            return at
        # YAML's folding and escapes shift the text, so search for it from the anchor on.
        outer, first = self._anchor.file, self._anchor.line
        wanted = self.file.lines[at.line - 1][at.column - 1 :][: max(length, 2)][:40]
        for number in range(first + at.line - 1, min(first + at.line + 400, len(outer.lines) + 1)):
            found = outer.lines[number - 1].find(wanted, self._anchor.column - 1 if number == first else 0)
            if found >= 0:
                return Position(outer, number, found + 1, length)
        return self._anchor

    def within(self, file: SourceFile) -> Scope:
        """Return the scope of a file that this one sources. They share their variables."""
        inner = Scope(file)
        inner.entries, inner.removed, inner.read = self.entries, self.removed, self.read
        inner.effects, inner.needs, inner.unset_stops = self.effects, self.needs, self.unset_stops
        return inner

    def note_comment(self, start: int, end: int) -> None:
        self.comments.append(Comment(self.file.text[start:end], self.at(start, end - start)))

    def error(self, message: str, offset: int, length: int = 1, hint: str = "") -> SpecError:
        return Rule.BAD_ENV_FILE.error(message, self.at(offset, length), hint=hint)

    def assign(self, name: str, value: Text | SpecError, offset: int, exported: bool = False) -> None:
        earlier = self.entries.get(name)
        self.entries[name] = Binding(
            value, self.at(offset, len(name)), exported or bool(earlier and earlier[2])
        )
        self.removed.discard(name)
        self._assigned_since_unknown.add(name)

    def note_need(self, text: Text, offset: int) -> None:
        """Record the parts of an expansion that stop the file if a variable is missing."""
        if needed := tuple(piece for piece in text if any(v.default is None for v in variables_in((piece,)))):
            self.needs.append((needed, self.at(offset)))

    @contextmanager
    def assuming_set(self, name: str) -> Iterator[None]:
        """Exempt this variable from `set -u` within the block."""
        before, self._surely_set = self._surely_set, (*self._surely_set, name)
        try:
            yield
        finally:
            self._surely_set = before

    def mark_all_unknown(self, reason: SpecError, offset: int) -> None:
        for name in [name for name in self._assigned_since_unknown if name in self.entries]:
            self.assign(name, reason, offset)
        self.unknown_reason = reason
        self.removed.clear()
        self._assigned_since_unknown.clear()

    def bounded(self, value: Text | SpecError, at: Position) -> Text | SpecError:
        """Return the value, or an error if it has grown too large."""
        if isinstance(value, SpecError) or _size(value) < MAX_EXPANDED:
            return value
        return Rule.PAST_LIMIT.error(f"this value depends on more than {MAX_NESTING} conditions", at)

    def attempt(self, segments: Iterable[Segment]) -> Text | SpecError:
        """Expand the segments, and return any error in place of raising it."""
        try:
            return self.expand(segments)
        except SpecError as error:
            return error

    def expand(self, segments: Iterable[Segment]) -> Text:
        pieces: list[str | Variable | Choice] = []
        for segment in segments:
            if isinstance(segment, Plain):
                pieces.append(segment.text)
            elif isinstance(segment, Opaque):
                raise self.unknown(segment.reason, segment.offset)
            else:
                text = self._substitute(segment)
                self._expanded += _size(text) if self._expanded < MAX_EXPANDED else 0
                if self._expanded >= MAX_EXPANDED:
                    message = f"the file's variables expand to more than {MAX_EXPANDED >> 20} MiB"
                    hint = "check for values built from themselves"
                    raise Rule.PAST_LIMIT.error(message, self.at(segment.offset), hint=hint)
                pieces += text
        return join_text(pieces)

    def unknown(self, reason: str, offset: int) -> SpecError:
        return self.error(
            f"{reason}, and launch files are never run",
            offset,
            hint="write the value out, or read it at start with ${NAME} or ${NAME:-default}",
        )

    def lookup(self, name: str) -> Text | None:
        """Return the value that the file has given a variable so far. Raise an error if it is unknown."""
        value = self.entries[name].value if name in self.entries else self.unknown_reason
        if isinstance(value, SpecError):
            raise value.with_traceback(None)
        return value

    def _substitute(self, reference: VariableRef) -> Text:
        name, operator = reference.name, reference.operator
        value = self.lookup(name)
        required = self.unset_stops and not operator and name not in self._surely_set
        callers = Variable(name, None if required else "")
        if value is not None:
            self.read[name] = None
        if value is not None and (filled := _with_callers_value(value, callers)) != value:
            value = filled
            if operator and operator[0] != ":":
                raise self.unknown(f"{name} is set on some starts only", reference.offset)
        if value is None and name not in self.removed:
            result = self._from_outside(reference) if operator else (callers,)
        elif value is None and required:
            raise self.error(f"the file unsets {name}, so under set -u it stops here", reference.offset)
        elif not operator:
            return value or ()
        elif value is not None and operator[0] != ":":
            return self.expand(reference.word) if operator == "+" else value
        else:
            result = self._by_emptiness(reference, value or ())
        if operator.endswith("=") and result != value:
            self.assign(name, result, reference.offset + 2)
        return result

    def _from_outside(self, reference: VariableRef) -> Text:
        """Expand a reference to a variable that the file has not set."""
        name, operator = reference.name, reference.operator
        if operator.endswith("?"):
            return (Variable(name, None, operator == ":?"),)
        if operator.startswith(":"):
            return self._by_emptiness(reference, (Variable(name, ""),))
        if (parts := as_parts(self.expand(reference.word))) is None or operator == "+":
            raise self.unknown(f"the value depends on whether {name} is set at all", reference.offset)
        return (Variable(name, default_of(parts)),)

    def _by_emptiness(self, reference: VariableRef, value: Text) -> Text:
        """Expand :-, :=, :+ or :?, which depend on whether the value is empty."""
        action = reference.operator[-1]
        if any(_never_empty(piece) for piece in value):
            return self.expand(reference.word) if action == "+" else value
        if not value:
            if action == "?":
                raise self.error(f"{reference.name} is required, but the file empties it", reference.offset)
            return () if action == "+" else self.expand(reference.word)
        variable = value[0]
        if len(value) > 1 or not isinstance(variable, Variable) or (action == "?" and variable.default):
            raise self.unknown(f"whether {reference.name} is empty depends on the start", reference.offset)
        if action == "?":
            return (Variable(variable.name, None, True),)
        with self.assuming_set(variable.name if action == "+" and not variable.default else ""):
            word = self.expand(reference.word)
        if action == "+":
            return (Choice(variable, word, ()),) if word else ()
        default = known_text(word)
        if default == "":
            return value
        if default is not None and variable.default in ("", default):
            return (Variable(variable.name, default, True),)
        return (Choice(variable, value, word),)


def _with_callers_value(value: Text | None, callers: Variable) -> Text:
    """Fill in the caller's own value wherever the file assigns nothing."""
    match value:
        case None:
            return (callers,)
        case [Choice(variable, on, off)]:
            return (Choice(variable, _with_callers_value(on, callers), _with_callers_value(off, callers)),)
    return value


def _never_empty(piece: str | Variable | Choice) -> bool:
    if isinstance(piece, Choice):
        return (piece.on == (piece.variable,) or any(map(_never_empty, piece.on or ()))) and any(
            map(_never_empty, piece.off or ())
        )
    return isinstance(piece, str) or (piece.or_empty and piece.default != "")
