"""A start as a layer of edits whose positions are in the user's file."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from launchspec.base.late_text import Late, Part, Variable
from launchspec.base.problems import Position, Problem, SpecError
from launchspec.base.rules import Rule
from launchspec.base.value_text import from_parts
from launchspec.base.yaml_tree import map_leaves
from launchspec.catalog.model import Catalog
from launchspec.catalog.store import release_order
from launchspec.pipeline.resolve.layers.edits import Edit, Path
from launchspec.scan.arguments import parse_json, read_arguments
from launchspec.scan.flag_groups import Group, read_groups, unfilled
from launchspec.scan.model import FoundStart
from launchspec.shell.scope import Text
from launchspec.shell.traced import GAP, UNKNOWN, Traced
from launchspec.shell.words import Word, map_texts

_LATE = Late((UNKNOWN,))
_OUTSIDE_STRINGS = re.compile(rf'"(?:[^"\\]|\\.)*+"|([\w.-]*{GAP}[\w.{GAP}-]*)')
_KEYS = ("api-key", "VLLM_API_KEY")
_FALSE_IS_READ_FROM = (0, 28, 0)


class Spot(NamedTuple):
    """A flag, a JSON key or a variable, where the file names it."""

    path: Path  # the section, the key, and the keys inside it
    written: Traced  # its last name, as the file spells it
    data: Any  # of the whole flag or variable
    group: Group | None = None  # where it is a flag's own name

    @property
    def name(self) -> str:
        return ".".join(self.path[1:])


class StartLayer:
    """The edits of one start, with the spot that each of their positions belongs to."""

    def __init__(self, start: FoundStart, catalog: Catalog, read: Collection[str]) -> None:
        """`read` names the variables that the file reads itself."""
        self.start = start
        self.edits: list[Edit] = []
        self.spots: dict[Position, Spot] = {}
        self.arguments = read_groups(start, catalog)
        self.problems: list[Problem] = [*self.arguments.problems, *_ignored(start, catalog)]
        self._add_arguments()
        for name, (written, value) in start.env.items():
            # Such a one is the launcher's, whatever it is called.
            if name not in read or catalog.variable(name):
                value = unfilled(value, start)
                text = _data(value.parts, name) if value.text or name in _KEYS else _LATE
                self._set(Spot(("env", name), written, text), written.at, value.at)
        for key, (data, at) in start.container.items():
            self.edits.append(Edit(("container", key), "set", map_texts(data, _data), at, at))
        if start.container and start.image:
            # The release is settled already, and may be another than the tag's.
            image, at = re.sub(r"(vllm-openai[\w-]*)[:@].*", r"\1", start.image.by_default), start.image.at
            self.edits.append(Edit(("container", "image"), "set", image, at, at))

    def _add_arguments(self) -> None:
        model, groups, is_incomplete, _ = self.arguments
        if model:
            self._set(Spot(("serve", "model"), model, _data(model.parts)), model.at, model.at)
        by_flag: dict[str, list[Group]] = {}
        for group in groups:
            flag = group.flag
            name = flag.negates or flag.name if flag else group.name.text.replace("_", "-")
            by_flag.setdefault(name, []).append(group)
        for name, uses in by_flag.items():
            if uses[-1].flag:
                with suppress(SpecError):
                    self._add_flag(uses)
            else:
                self._set(
                    Spot(("serve", name), uses[0].name, True, uses[0]), uses[0].word.at, uses[0].word.at
                )
        if is_incomplete and "config" not in by_flag:
            # The checks already take this flag to mean that there are arguments which they cannot see.
            self.edits.append(Edit(("serve", "config"), "set", _LATE, self.start.at, self.start.at))

    def _add_flag(self, uses: Sequence[Group]) -> None:
        last, flag = uses[-1], uses[-1].flag
        assert flag
        words = [Word((text,), last.word.at) for use in uses for text in _spelled(use)]
        key, (data, _) = read_arguments(words).popitem()
        values = [value for use in (uses if flag.style == "repeated" else [last]) for value in use.values]
        if isinstance(data, dict) or (flag.style == "json" and isinstance(data, list)):
            data = map_leaves(data, lambda leaf: _LATE if isinstance(leaf, str) and GAP in leaf else leaf)
            data = _LATE if any(GAP in key for key in _keys_in(data)) else data
        elif values:
            items = [_data(value.parts, key) for value in values]
            data = items if isinstance(data, list) else items[0]
        spot = Spot(("serve", key), last.name, data, last)
        self._set(spot, last.word.at, values[0].at if values else last.word.at)
        if isinstance(data, dict):
            self._add_keys(spot, data, [text for use in uses[::-1] for text in (use.word, *use.values)])
        plain = [use for use in uses if not use.dotted_keys and flag.style != "repeated"]
        if len({tuple(_spelled(use)) for use in plain}) > 1:
            message = f"--{key} is given twice, and vLLM takes the later"
            self.problems.append(Rule.REPEATED_FLAG.problem(message, plain[0].word.at, plain[-1].word.at))
        if key == "config" and values and values[0].start == last.word.start + len("--config="):
            message, hint = "vLLM ignores a file given as --config=FILE", "write --config FILE"
            self.problems.append(Rule.MISREAD_VALUE.problem(message, last.word.at, hint=hint))

    def _set(self, spot: Spot, key_at: Position, at: Position, data: Any = ...) -> None:
        data = spot.data if data is ... else data
        self.edits.append(Edit(spot.path, "open" if isinstance(data, dict) else "set", data, key_at, at))
        self.spots.setdefault(key_at, spot)
        self.spots.setdefault(at, spot)

    def _add_keys(self, outer: Spot, data: dict[str, Any], texts: Sequence[Traced]) -> None:
        """Add an edit for each JSON key, at the place among these texts that spells it."""
        for key, value in data.items():
            pattern = re.compile(rf'(?<=["{{.,\s]){re.escape(key)}(?=["+.=:]|$)')
            found = ((text, match) for text in texts if (match := pattern.search(text.text)))
            text, match = next(found, (None, None))
            written = text.group(match) if text and match else outer.written.with_text(key)
            spot = Spot((*outer.path, key), written, outer.data)
            self._set(spot, written.at, written.at, value)
            if isinstance(value, dict):
                self._add_keys(spot, value, [text[match.end() :], *texts] if text and match else texts)


def _spelled(group: Group) -> list[str]:
    """A use's words, with the flag's full name. A gap in JSON becomes a string, so that the rest is read."""
    assert group.flag
    head, texts = f"--{group.flag.name}{group.dotted_keys}", [value.text for value in group.values]
    if len(texts) != 1:
        return [head, *texts]
    if GAP in texts[0] and texts[0].lstrip().startswith(("{", "[")):
        filled = _OUTSIDE_STRINGS.sub(lambda found: f'"{GAP}"' if found[1] else found[0], texts[0])
        with suppress(ValueError):
            parse_json(filled)
            return [f"{head}={filled}"]
    return [f"{head}={texts[0]}"]


def _data(text: Text, key: str = "") -> str | Late:
    """A text as a launch holds it. An empty default is no value to judge, unless it is an API key's."""
    parts: list[Part] = []
    for part in text:
        if not isinstance(part, Variable):
            parts.append(str(part))
        else:
            parts.append(part if part.default or (key in _KEYS and part.or_empty) else Variable(part.name))
    return from_parts(tuple(parts))


def _keys_in(data: Any) -> Iterator[str]:
    yield from data if isinstance(data, dict) else ()
    for inner in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _keys_in(inner)


def _ignored(start: FoundStart, catalog: Catalog) -> Iterator[Problem]:
    for key in start.ignored if not start.wrapped else ():
        flag = catalog.flag(key.text)
        if flag is None:
            message = f'vLLM {catalog.release} has no flag "{key.text}", and passes over a key that is false'
            yield Rule.UNKNOWN_FLAG.problem(message, key.at, warning=True)
        elif flag.style == "negatable" and release_order(catalog.release) < _FALSE_IS_READ_FROM:
            message = f"vLLM {catalog.release} ignores {key.text}: false, and keeps its default"
            yield Rule.MISREAD_VALUE.problem(message, key.at, hint=f"write no-{flag.name}: true")
