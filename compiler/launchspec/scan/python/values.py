"""What is known of a Python value, and how the values of two branches are merged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from launchspec.shell.approximate import BREAK, MAX_VALUE, merge, words_of
from launchspec.shell.traced import GAP, Traced


class Value(NamedTuple):
    """A constant, a string, a list or a dict. Any other value is a string that is one gap."""

    kind: str  # constant, string, list or dict
    text: Traced  # as `str` spells it, with a word break between a list's items; for a dict, its source
    data: Any = None  # a constant itself, or a dict's items by their keys
    is_open: bool = False  # a dict may have more keys

    @property
    def is_unknown(self) -> bool:
        return self.kind == "string" and self.text.text == GAP

    @property
    def word(self) -> Traced:
        """The value as one argument or as part of a string."""
        return self.text if self.kind in ("constant", "string") else self.text.gap()

    @property
    def items(self) -> Traced:
        """The words that the value adds to a list."""
        return self.text if self.kind == "list" or self.is_unknown else self.text.gap()

    @property
    def plain(self) -> Any:
        """The value as plain data, with a gap for whatever is unknown."""
        if self.kind == "dict":
            return {key: item.value.plain for key, item in self.data.items() if item.is_sure}
        if self.kind == "list":
            words = [word.text for word in words_of(self.text)]
            return GAP if GAP in self.text.text else [int(w) if w.isdecimal() else w for w in words]
        return self.data if self.kind == "constant" else self.text.text


class Item(NamedTuple):
    """An item of a dict."""

    key: Traced
    value: Value
    is_sure: bool = True  # the dict has it in every branch


def string(text: Traced) -> Value:
    return Value("string", text if text.weight <= MAX_VALUE else text.gap())


def listed(here: Traced, pieces: Sequence[Traced]) -> Value:
    text = here.join([piece for piece in pieces if piece.text], BREAK)
    return Value("list", text if text.weight <= MAX_VALUE else text.gap())


def one_item(key: Value, value: Value) -> Value:
    """Return the dict of this item, which is empty and open if the key is no known string."""
    is_known = key.kind == "string" and key.text.known is not None
    return Value("dict", key.text, {key.text.text: Item(key.text, value)} if is_known else {}, not is_known)


def updated(target: Value, other: Value) -> Value:
    """Return a dict with the items of another value too."""
    if other.kind != "dict":
        return target._replace(is_open=True)
    return target._replace(data=target.data | other.data, is_open=target.is_open or other.is_open)


def either(values: Sequence[Value]) -> Value:
    """Merge the values that the branches leave."""
    first = values[0]
    if all(value is first for value in values):
        return first
    if any(value.kind == "dict" for value in values):
        dicts: list[dict[str, Item]] = [value.data if value.kind == "dict" else {} for value in values]
        items = {}
        for key in dict.fromkeys(key for one in dicts for key in one):
            found = [one[key] for one in dicts if key in one]
            is_sure = len(found) == len(dicts) and all(item.is_sure for item in found)
            items[key] = Item(found[0].key, either([item.value for item in found]), is_sure)
        return Value("dict", first.text, items, any(v.is_open or v.kind != "dict" for v in values))
    if any(value.kind == "list" for value in values):
        return listed(first.text, [merge("...", [value.items for value in values])])
    return string(merge("...", [value.text for value in values]))
