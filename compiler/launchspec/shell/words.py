"""Values and command-line arguments that were read from a file, with their positions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from launchspec.base.late_text import Variable, with_nested
from launchspec.base.problems import Position
from launchspec.shell.scope import Choice, Text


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


def texts_in(data: Any) -> Iterator[Text]:
    """Yield each text in nested lists and mappings."""
    if isinstance(data, tuple):
        yield data
    elif isinstance(data, list | dict):
        for inner in data.values() if isinstance(data, dict) else data:
            yield from texts_in(inner)


def map_texts(data: Any, change: Callable[[Text], Any]) -> Any:
    """Apply a change to each text in nested lists and mappings."""
    if isinstance(data, tuple):
        return change(data)
    if isinstance(data, dict):
        return {key: map_texts(inner, change) for key, inner in data.items()}
    return [map_texts(inner, change) for inner in data] if isinstance(data, list) else data


def variables_in(text: Text | None) -> Iterator[Variable]:
    for piece in text or ():
        if isinstance(piece, Choice):
            yield from (piece.variable, *variables_in(piece.on), *variables_in(piece.off))
        elif isinstance(piece, Variable):
            yield from with_nested(piece)
