"""Find the smallest changes between two values: a key of a mapping, an item of a list, a word of a text."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from launchspec.bundle.launch_records import EXPAND
from launchspec.pipeline.resolve.kinds.kernel_model import canonical

ABSENT: Any = object()  # not None, because null is a value

# Aligning two lists takes quadratic time, so longer ones are only counted.
_MAX_ALIGNED = 500

Path = tuple[str, ...]


class Change(NamedTuple):
    """One difference, at a path inside a launch or a table."""

    path: Path
    # "unset" and "left-alone" say whether a variable with no value removes the one inherited from the caller.
    kind: Literal[
        "added", "removed", "changed", "items-added", "items-removed", "reordered", "unset", "left-alone"
    ]
    old: Any = ABSENT
    new: Any = ABSENT
    # The state of the switches in which it applies: each is None for on, "" for off, or a value.
    when: tuple[tuple[str, str | None], ...] = ()

    def to_json(self) -> dict[str, Any]:
        values = {
            side: value for side, value in (("old", self.old), ("new", self.new)) if value is not ABSENT
        }
        return {"path": self.path, "change": self.kind, **values, "when": dict(self.when)}

    @property
    def identity(self) -> str:
        """A text that is the same for equal changes."""
        return canonical(self.to_json())


def same(old: Any, new: Any) -> bool:
    """Check that two values are equal and of the same type. Unlike ==, this tells true, 1 and 1.0 apart."""
    if type(old) is not type(new):
        return False
    if isinstance(old, dict):
        return old.keys() == new.keys() and all(same(item, new[key]) for key, item in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(same, old, new))
    return repr(old) == repr(new) if isinstance(old, float) else bool(old == new)


def is_expansion(value: Any) -> bool:
    """Check whether a record's value is one that is read at start."""
    return (
        isinstance(value, dict) and isinstance(value.get(EXPAND), str) and value.keys() <= {EXPAND, "quoted"}
    )


def compare_data(path: Path, old: Any, new: Any, words: bool = False) -> Iterator[Change]:
    """Yield the changes between two values. With `words`, split text into words, as a shell does."""
    if same(old, new):
        return
    if old is ABSENT or new is ABSENT:
        yield Change(path, "added" if old is ABSENT else "removed", old, new)
    elif all(isinstance(side, dict) and not is_expansion(side) for side in (old, new)):
        for key in sorted({*old, *new}):
            yield from compare_data((*path, key), old.get(key, ABSENT), new.get(key, ABSENT))
    else:
        lists = isinstance(old, list) and isinstance(new, list)
        before, after = (
            (old, new) if lists else (_split_words(old), _split_words(new)) if words else (None, None)
        )
        found = _compare_items(path, before, after) if before is not None and after is not None else []
        yield from found or [Change(path, "changed", old, new)]


def _split_words(value: Any) -> list[Any] | None:
    if isinstance(value, list):
        return value
    if is_expansion(value):
        pieces = value[EXPAND].split(" ")
        return [{EXPAND: word} if "$" in word else word for word in pieces]
    if isinstance(value, bool | dict):
        return None
    # Split only if joining the words gives the text back, so that no other difference is hidden.
    text = str(value)
    return text.split() if " ".join(text.split()) == text else None


def _compare_items(path: Path, old: list[Any], new: list[Any]) -> list[Change]:
    """Return the changes to a list's items, or [] if no item is shared, which is clearer as one change."""
    before, after = list(map(canonical, old)), list(map(canonical, new))
    if old and new and set(before).isdisjoint(after):
        return []
    kept_before, kept_after = _common_positions(before, after)
    removed = [item for index, item in enumerate(old) if index not in kept_before]
    added = [item for index, item in enumerate(new) if index not in kept_after]
    changes = [Change(path, "items-removed", old=removed)] if removed else []
    changes += [Change(path, "items-added", new=added)] if added else []
    staying = [old[index] for index in sorted(kept_before)], [new[index] for index in sorted(kept_after)]
    return changes if same(*staying) else [*changes, Change(path, "reordered", *staying)]


def _common_positions(before: list[str], after: list[str]) -> tuple[set[int], set[int]]:
    """Return each list's positions of the shared items. Among repeats, prefer those that line up."""
    kept: tuple[set[int], set[int]] = set(), set()
    if max(len(before), len(after)) <= _MAX_ALIGNED:
        for block in difflib.SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks():
            kept[0].update(range(block.a, block.a + block.size))
            kept[1].update(range(block.b, block.b + block.size))
    moved = (Counter(before) & Counter(after)) - Counter(before[index] for index in kept[0])
    for items, positions in zip((before, after), kept, strict=True):
        left = moved.copy()
        for index, item in enumerate(items):
            if index not in positions and left[item]:
                left[item] -= 1
                positions.add(index)
    return kept
