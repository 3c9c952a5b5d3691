"""Texts, arguments and comments that were read from a file, and may hold variables known only at start."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from launchspec.base.late_text import Parts, Variable, default_of, with_nested
from launchspec.base.problems import Position
from launchspec.base.yaml_tree import map_leaves


class Choice(NamedTuple):
    """A text that is `on` while the variable is not empty, and otherwise `off`. None assigns nothing."""

    variable: Variable
    on: Text | None
    off: Text | None


Text = tuple[str | Variable | Choice, ...]


class Comment(NamedTuple):
    """A comment of an input, with its position."""

    text: str  # from its # on
    at: Position
    # Treat it as a line of its own, even if its line holds more.
    alone: bool = False


class Item(NamedTuple):
    """A value of an input, with its position."""

    # Text; in `container`, also lists, mappings and other scalars around it.
    data: Any
    at: Position


class Word(NamedTuple):
    """One command-line argument."""

    text: Text
    at: Position
    # The argument is passed only while this variable is not empty.
    when: Variable | None = None
    # It has a variable outside quotes, so blanks in the value split it.
    unquoted: bool = False
    # It is nothing but such variables, so it is dropped if they are empty.
    bare: bool = False


def join_text(pieces: Iterable[str | Variable | Choice]) -> Text:
    """Build a text, merging adjacent strings and dropping empty ones."""
    joined: list[str | Variable | Choice] = []
    for literal, run in groupby(pieces, lambda piece: isinstance(piece, str)):
        items = list(run)
        joined += ["".join(map(str, items))] if literal else items
    return tuple(piece for piece in joined if piece != "")


def known_text(text: Text) -> str | None:
    """Return the text as a string, or None if it has a variable."""
    return "".join(map(str, text)) if all(isinstance(piece, str) for piece in text) else None


def spell_text(text: Text) -> str:
    """Spell the text with its variables in bash's notation, for messages."""
    return "".join(
        f"${{{piece.variable.name}:+{spell_text(piece.on or ())}}}"
        if isinstance(piece, Choice)
        else str(piece)
        for piece in text
    )


def nest_defaults(text: Text) -> Text:
    """Replace each choice that means ${A:-$B} with one variable whose default reads the other."""
    pieces = []
    for piece in text:
        if isinstance(piece, Choice) and piece.on == (piece.variable,) and piece.variable.default == "":
            parts = as_parts(piece.off or ())
            piece = Variable(piece.variable.name, default_of(parts), True) if parts else piece
        pieces.append(piece)
    return tuple(pieces)


def as_parts(text: Text) -> Parts | None:
    """Return the text as literals and variables alone, or None if no default can express a choice in it."""
    nested = nest_defaults(text)
    parts = tuple(piece for piece in nested if not isinstance(piece, Choice))
    return parts if len(parts) == len(nested) else None


def texts_in(data: Any) -> Iterator[Text]:
    """Yield each text in nested lists and mappings."""
    if isinstance(data, tuple):
        yield data
    elif isinstance(data, list | dict):
        for inner in data.values() if isinstance(data, dict) else data:
            yield from texts_in(inner)


def map_texts(data: Any, change: Callable[[Text], Any]) -> Any:
    """Apply a change to each text in nested lists and mappings."""
    return map_leaves(data, lambda leaf: change(leaf) if isinstance(leaf, tuple) else leaf)


def variables_in(text: Text | None) -> Iterator[Variable]:
    for piece in text or ():
        if isinstance(piece, Choice):
            yield from (piece.variable, *variables_in(piece.on), *variables_in(piece.off))
        elif isinstance(piece, Variable):
            yield from with_nested(piece)
