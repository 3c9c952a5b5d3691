"""Mappings, lists and numbers that remember their position or spelling in a YAML file."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, Self

from launchspec.base.problems import Position, SourceFile

# A YAML parser event. Its Position is computed only on demand.
Event = Any


def position_of(file: SourceFile, event: Event) -> Position:
    start, end = event.start_mark, event.end_mark
    length = end.column - start.column if end.line == start.line else 1
    return Position(file, start.line + 1, start.column + 1, length)


class Real(float):
    """A number that keeps its original spelling, so that 1.10 stays 1.10. Plain integers are ints."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __getnewargs__(self) -> tuple[str]:  # type: ignore[override]
        return (self.text,)

    def __str__(self) -> str:
        return self.text


class Map(dict[str, Any]):
    """A mapping that knows where its keys and values were written."""

    __slots__ = ("events", "file", "start")

    def __init__(self, file: SourceFile, start: Event) -> None:
        self.file = file
        self.start = start
        self.events: dict[str, tuple[Event, Event]] = {}

    @property
    def at(self) -> Position:
        return self.key_at(next(iter(self))) if self else position_of(self.file, self.start)

    def key_at(self, key: str) -> Position:
        return position_of(self.file, self.events[key][0])

    def value_at(self, key: str) -> Position:
        return position_of(self.file, self.events[key][1])


class Seq(list[Any]):
    """A list that knows where its items were written."""

    __slots__ = ("events", "file", "start")

    def __init__(self, file: SourceFile, start: Event) -> None:
        self.file = file
        self.start = start
        self.events: list[Event] = []

    @property
    def at(self) -> Position:
        return position_of(self.file, self.start)

    def item_at(self, index: int) -> Position:
        return position_of(self.file, self.events[index])

    def located(self) -> list[tuple[Any, Position]]:
        return [(item, self.item_at(index)) for index, item in enumerate(self)]


def map_leaves(data: Any, change: Callable[[Any], Any]) -> Any:
    """Copy the data into plain dicts and lists, applying `change` to every other value."""
    if isinstance(data, dict):
        return {key: map_leaves(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [map_leaves(item, change) for item in data]
    return change(data)


def without_values(data: Any, *values: object) -> Any:
    """Copy the data into plain dicts and lists, without the keys that have one of these values."""
    if isinstance(data, dict):
        return {key: without_values(item, *values) for key, item in data.items() if item not in values}
    return [without_values(item, *values) for item in data] if isinstance(data, list) else data


def spell(scalar: object) -> str:
    """Return a scalar's text as it was written in YAML."""
    if scalar is None or isinstance(scalar, bool):
        return json.dumps(scalar)
    return str(scalar)
