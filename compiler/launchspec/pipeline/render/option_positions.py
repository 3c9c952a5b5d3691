"""A target's merged options with the places where they were written, so that a fault is shown at its line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from launchspec.base.problems import Position
from launchspec.base.yaml_tree import Map, Seq, spell
from launchspec.pipeline.resolve.launch.model import Launch, Target
from launchspec.pipeline.resolve.layers.edits import Edit


class _Map(Map):
    def __init__(self, at: Position) -> None:
        self.place = at
        self.places: dict[str, Position] = {}

    @property
    def at(self) -> Position:
        return self.place

    def key_at(self, key: str) -> Position:
        return self.places[key]

    value_at = key_at


class _Seq(Seq):
    def __init__(self) -> None:
        self.places: list[Position] = []

    def item_at(self, index: int) -> Position:
        return self.places[index]


def located(options: Any, launch: Launch, target: Target) -> Map:
    """These options of a target, as a document in which they stand under `targets`."""
    edits = [edit for layer in launch.layers for edit in layer.edits if edit.path[0] == "targets"]
    document: Map = _locate({"targets": {target.name: options}}, (), edits, target.at)
    return document


def place_of(text: object, launch: Launch, target: Target) -> Position:
    """Where the options last have this key or value, or else where the target is named."""
    found = [at for word, at in _words(located(target.options, launch, target)) if word == text]
    return found[-1] if found else target.at


def _words(data: Any) -> Iterator[tuple[Any, Position]]:
    if isinstance(data, _Map):
        for key, at in data.places.items():
            yield from ((key, at), (data[key], at), *_words(data[key]))
    elif isinstance(data, _Seq):
        for item, at in data.located():
            yield from ((item, at), *_words(item))


def _locate(data: Any, path: tuple[str, ...], edits: list[Edit], at: Position) -> Any:
    own = [edit for edit in edits if edit.path == path]
    if isinstance(data, list):
        # A layer keeps only the place of a whole list, so its items are looked for in the text from there on.
        items = _Seq()
        given = [(item, edit) for edit in own if isinstance(edit.data, list) for item in edit.data]
        finders = {id(edit): _Finder(edit.key_at) for edit in own}
        for item in data:
            finder = next((finders[id(edit)] for one, edit in given[::-1] if one == item), _Finder(at))
            finder.add(items, item)
        return items
    if not isinstance(data, dict):
        return data
    mapping = _Map(at)
    for key, item in data.items():
        inner = (*path, key)
        mapping.places[key] = next((edit.key_at for edit in edits[::-1] if edit.path == inner), at)
        mapping[key] = _locate(item, inner, edits, mapping.places[key])
    return mapping


class _Finder:
    """Follows data through the text that it was read from."""

    def __init__(self, at: Position) -> None:
        self._at = at
        self._offset = at.offset + 1

    def add(self, items: _Seq, item: Any) -> None:
        items.append(self._follow(item))
        items.places.append(items[-1].at if isinstance(item, dict) else self._at)

    def _follow(self, data: Any) -> Any:
        if isinstance(data, list):
            items = _Seq()
            for item in data:
                self.add(items, item)
            return items
        if not isinstance(data, dict):
            self._move_to(spell(data), "")
            return data
        mapping = _Map(self._at)
        for key, item in data.items():
            mapping.places[key] = self._move_to(key, r"""(?=["']?\s*:)""")
            mapping[key] = self._follow(item)
        mapping.place = next(iter(mapping.places.values()), self._at)
        return mapping

    def _move_to(self, word: str, following: str) -> Position:
        """A key may be far off. A value may be spelt otherwise, so only two lines are searched for it."""
        text = self._at.file.text
        end = len(text) if following else text.find("\n", text.find("\n", self._offset) + 1) % (len(text) + 1)
        if found := re.compile(rf"(?<![\w-]){re.escape(word)}(?![\w-]){following}").search(
            text, self._offset, end
        ):
            self._offset, self._at = found.end(), self._at.file.at_offset(found.start(), len(word))
        return self._at
