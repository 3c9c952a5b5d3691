"""Apply layers in order. Each step is cached, so that launches share the objects on which they agree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import Any

from launchspec.base.problems import Position
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.layers.edits import ABSENT, Edit, Layer, apply_edits, has_template, settle

# Results cached per layer and section. If all axes of a matrix change one section, no result is ever reused.
_MAX_CACHED = 32


class MergedKey:
    """One key's merged data, and the edits that it comes from."""

    __slots__ = ("data", "edits", "templated")

    def __init__(self, data: Any, edits: tuple[Edit, ...]) -> None:
        self.data = data
        self.edits = edits
        self.templated = has_template(data)

    def edit_of(self, *inside: str) -> Edit:
        """Return the last edit of a key inside the data, or else the last edit of all."""
        return next((edit for edit in reversed(self.edits) if edit.path[2:] == inside), self.edits[-1])

    @property
    def at(self) -> Position:
        return self.edit_of().at


class Section:
    """A section's keys after some layers. It is hashed by identity, and never changed once made."""

    __slots__ = ("before", "changed", "entries", "shared")

    def __init__(
        self,
        entries: dict[str, MergedKey],
        before: Section | None = None,
        changed: Collection[str] = (),
        shared: bool = True,
    ) -> None:
        self.entries = entries
        self.before = before  # the section that differs from this one only in the keys `changed`
        self.changed = changed
        self.shared = shared  # whether another launch can get this same object

    def get(self, key: str) -> Any:
        """Return a key's data, or None if it is not set."""
        return self.entries[key].data if key in self.entries else None

    def words(self, key: str) -> tuple[str, ...]:
        """Return the distinct words that the layers gave a key."""
        return tuple(dict.fromkeys(settle(self.get(key) or ())))

    def has_required(self, key: str, rule: Rule, message: str, hint: str) -> bool:
        """Return whether the section has `key`. Raise a SpecError if it has other keys but not that one."""
        if self.entries and key not in self.entries:
            raise rule.error(message, next(iter(self.entries.values())).edit_of().key_at, hint=hint)
        return key in self.entries


EMPTY = Section({})
State = dict[str, Section]  # a launch's merged sections, by name


class _KeyChange:
    """What one layer does to one key."""

    def __init__(self) -> None:
        self.edits: list[Edit] = []
        self._results: dict[MergedKey | None, MergedKey | None] = {}

    def apply(self, old: MergedKey | None) -> MergedKey | None:
        first = self.edits[0]
        if len(first.path) == 2 and first.op in ("set", "remove"):
            old = None
        if old not in self._results:
            data = apply_edits(old.data if old else ABSENT, self.edits)
            self._results[old] = (
                None if data is ABSENT else MergedKey(data, (*(old.edits if old else ()), *self.edits))
            )
        return self._results[old]


class _SectionChange:
    """What one layer does to one section."""

    def __init__(self) -> None:
        self.clears = False
        self.keys: dict[str, _KeyChange] = defaultdict(_KeyChange)
        self.results: dict[Section, Section] = {}

    def apply(self, old: Section) -> Section:
        entries = {} if self.clears else old.entries.copy()
        for key, change in self.keys.items():
            if entry := change.apply(entries.get(key)):
                entries[key] = entry
            else:
                entries.pop(key, None)
        shared = old.shared and len(self.results) < _MAX_CACHED
        new = Section(entries, None if self.clears else old, self.keys, shared)
        if shared:
            self.results[old] = new
        return new


class Merger:
    """Applies layers to a State."""

    def __init__(self) -> None:
        self._changes = cache(_changes_by_section)

    def apply(self, state: State, layers: tuple[Layer, ...]) -> State:
        state = state.copy()
        for layer in layers:
            for name, change in self._changes(layer):
                old = state.get(name, EMPTY)
                state[name] = change.results.get(old) or change.apply(old)
        return state


def _changes_by_section(layer: Layer) -> list[tuple[str, _SectionChange]]:
    sections: dict[str, _SectionChange] = {}
    for edit in layer.edits:
        name = edit.path[0]
        if len(edit.path) == 1 and edit.op == "open":
            continue
        if name not in sections or len(edit.path) == 1:
            sections[name] = _SectionChange()
        if len(edit.path) == 1:
            sections[name].clears = True
        else:
            sections[name].keys[edit.path[1]].edits.append(edit)
    return list(sections.items())
