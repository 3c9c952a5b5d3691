"""Turn a found start into a layer of edits, whose positions are in the user's file."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from launchspec.base.late_text import Late, Part, Variable
from launchspec.base.problems import Position, Problem, SpecError
from launchspec.base.rules import Rule
from launchspec.base.value_text import as_text, from_parts
from launchspec.base.yaml_tree import map_leaves
from launchspec.catalog.images import tagged_release, without_tag
from launchspec.catalog.known_releases import KnownReleases, in_scope
from launchspec.catalog.model import Catalog
from launchspec.catalog.replacements import replacement_in
from launchspec.catalog.traits import Trait
from launchspec.catalog.typos import every_name
from launchspec.lint.arguments import FlagUse, read_flags, with_placeholder_gaps
from launchspec.pipeline.check.deployment.default_values import CALLERS_ARGUMENTS
from launchspec.pipeline.check.deployment.run import LOOKED_FOR, VARIABLES
from launchspec.pipeline.resolve.launch.serve_flags import full_name
from launchspec.pipeline.resolve.layers.edits import Edit, Path
from launchspec.pipeline.resolve.sections.targets import NOWHERE
from launchspec.scan.arguments import json_or_text, read_arguments
from launchspec.scan.model import FoundStart
from launchspec.scan.templates import has_statements
from launchspec.shell.traced import GAP, UNKNOWN, Traced
from launchspec.shell.words import Text, Word, map_texts

_LATE = Late((UNKNOWN,))
_OUTSIDE_STRINGS = re.compile(rf'"(?:[^"\\]|\\.)*+"|([\w.-]*{GAP}[\w.{GAP}-]*)')
_API_KEYS = ("api-key", "VLLM_API_KEY")


class Spot(NamedTuple):
    """The place where the file names a flag, a JSON key or a variable."""

    path: Path  # the section, the key, and the keys inside it
    written: Traced  # its last name, as the file spells it
    data: Any  # of the whole flag or variable
    group: FlagUse | None = None  # set for a flag, but not for a JSON key inside it

    @property
    def name(self) -> str:
        return ".".join(self.path[1:])


class StartLayer:
    """The edits of one start, with the spot that each of their positions belongs to."""

    def __init__(self, start: FoundStart, catalog: Catalog, read: Collection[str], seen: set[int]) -> None:
        """Build the edits. `read` names the variables that the file reads itself.

        `seen` collects the places of the variables' values, so that one that no check of a start depends on
        is checked with the file's first start only.
        """
        self.start = start
        self.edits: list[Edit] = []
        self.spots: dict[Position, Spot] = {}
        self.arguments = read_flags(start, catalog)
        self.problems: list[Problem] = [*self.arguments.problems, *_false_key_problems(start, catalog)]
        self.unread: list[Problem] = []  # for each flag that could not become an edit
        self._add_arguments(catalog)
        names = every_name()
        for name, (written, value) in start.env.items():
            if value.start in seen and name not in names and name not in VARIABLES:
                continue
            seen.add(value.start)
            # A variable that the file reads itself is the launcher's, unless vLLM reads or read it too.
            if (
                name not in read
                or name in LOOKED_FOR
                or catalog.variable(name)
                or _was_renamed(name, catalog)
            ):
                value = with_placeholder_gaps(value, start)
                text = _data(value.parts, name) if value.text or name in _API_KEYS else _LATE
                self._set(Spot(("env", name), written, text), written.at, value.at)
        for key, (data, at) in start.container.items():
            self.edits.append(Edit(("container", key), "set", map_texts(data, _data), at, at))
        if start.container and start.image:
            # Drop a tag that differs from the release, which is already chosen.
            image, at = start.image.by_default, start.image.at
            is_that_release = tagged_release(image) == catalog.release and not start.reinstalled
            image = image if is_that_release else without_tag(image)
            self.edits.append(Edit(("container", "image"), "set", image, at, at))

    @property
    def model_name(self) -> str:
        named = [use.values[0] for use in self.arguments.groups if use.name.text == "model" and use.values]
        return next((word.by_default for word in (self.arguments.model, *named) if word), "")

    def _add_arguments(self, catalog: Catalog) -> None:
        model, groups, is_incomplete, _, valued_switches = self.arguments
        for use in valued_switches:
            self.spots[use.word.at] = Spot(("serve", use.name.text), use.name, use.values[0].text)
        if model:
            self._set(Spot(("serve", "model"), model, _data(model.parts)), model.at, model.at)
        by_flag: dict[str, list[FlagUse]] = {}
        for group in groups:
            name = full_name(group.flag.name, catalog) if group.flag else group.name.text.replace("_", "-")
            by_flag.setdefault(name, []).append(group)
        for name, uses in by_flag.items():
            if uses[-1].flag:
                try:
                    self._add_flag(uses, catalog)
                except SpecError as error:
                    is_known = all(text.known for use in uses for text in (use.word, *use.values))
                    self.unread += error.problems[:is_known]
            else:
                self._set(
                    Spot(("serve", name), uses[0].name, True, uses[0]), uses[0].word.at, uses[0].word.at
                )
        if is_incomplete and "config" not in by_flag:
            # The checks already take this flag to mean that there are arguments which they cannot see.
            is_read = all(word.known or _is_passed_on(word) for word in self.start.words)
            unseen = CALLERS_ARGUMENTS if is_read else _LATE
            self.edits.append(Edit(("serve", "config"), "set", unseen, self.start.at, self.start.at))

    def _add_flag(self, uses: Sequence[FlagUse], catalog: Catalog) -> None:
        last, flag = uses[-1], uses[-1].flag
        assert flag
        texts, at = tuple(text for use in uses for text in _spelled(use)), last.word.at
        try:
            key, data = _setting_of(texts, catalog, in_scope())
        except SpecError as error:
            raise SpecError(problem._replace(positions=(at,)) for problem in error.problems) from None
        values = [value for use in (uses if flag.style == "repeated" else [last]) for value in use.values]
        if isinstance(data, dict) or (flag.style == "json" and isinstance(data, list)):
            data = map_leaves(data, lambda leaf: _LATE if isinstance(leaf, str) and GAP in leaf else leaf)
            # Any gap that is left is in a key.
            data = _LATE if GAP in as_text(data) else data
        elif values:
            items = [_data(value.parts, key) for value in values]
            data = items if isinstance(data, list) else items[0]
        spot = Spot(("serve", key), last.name, data, last)
        self._set(spot, at, values[0].at if values else at)
        if isinstance(data, dict):
            self._add_keys(spot, data, [text for use in uses[::-1] for text in (use.word, *use.values)])
        plain = [use for use in uses if not use.dotted_keys and flag.style != "repeated"]
        # A template may choose one of them.
        if len({tuple(_spelled(use)) for use in plain}) > 1 and not has_statements(last.word.at.file.text):
            message = f"--{key} is given twice, and vLLM takes the later"
            self.problems.append(Rule.REPEATED_FLAG.problem(message, plain[0].word.at, plain[-1].word.at))
        if key == "config" and all(use.is_attached or use.word.text != "--config" for use in uses):
            # vLLM reads the file only if it finds the very word --config.
            message = f"vLLM ignores a file given as {last.word.text}{'=' if last.is_attached else ' '}FILE"
            problem = Rule.MISREAD_VALUE.problem(message, last.word.at, hint="write --config FILE")
            self.problems.append(problem._replace(severity="error"))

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


@lru_cache(maxsize=4096)
def _setting_of(texts: tuple[str, ...], catalog: Catalog, _: KnownReleases) -> tuple[str, Any]:
    """Read one flag's words. Most are the same in every file of a fleet."""
    key, item = read_arguments([Word((text,), NOWHERE) for text in texts], catalog=catalog).popitem()
    return key, item.data


def _is_passed_on(word: Traced) -> bool:
    """Tell whether the word stands for the script's own arguments."""
    return word.text == GAP and word.file.text.startswith(("$@", "${@}", "$*"), word.start)


def _was_renamed(variable: str, catalog: Catalog) -> bool:
    """Tell whether the release reads the same setting from a variable of another name."""
    found = replacement_in(catalog, variable)
    return bool(found and found.safe and str(found.new).startswith("VLLM_"))


def _spelled(group: FlagUse) -> list[str]:
    """Return a use's words with the flag's full name. A gap in JSON becomes a string, so that it parses."""
    assert group.flag
    head, texts = f"--{group.flag.name}{group.dotted_keys}", [value.text for value in group.values]
    if len(texts) != 1:
        return [head, *texts]
    if GAP in texts[0] and texts[0].lstrip().startswith(("{", "[")):
        filled = _OUTSIDE_STRINGS.sub(lambda found: f'"{GAP}"' if found[1] else found[0], texts[0])
        if json_or_text(filled) != filled:
            return [f"{head}={filled}"]
    return [f"{head}={texts[0]}"]


def _data(text: Text, key: str = "") -> str | Late:
    """Convert text to a launch's value. An empty default counts as unknown, except for an API key."""
    parts: list[Part] = []
    for part in text:
        if isinstance(part, Variable) and not (part.default or (key in _API_KEYS and part.or_empty)):
            part = Variable(part.name)
        parts.append(part if isinstance(part, Variable) else str(part))
    return from_parts(tuple(parts))


def _false_key_problems(start: FoundStart, catalog: Catalog) -> Iterator[Problem]:
    """Report each key of a --config file that is false, where vLLM ignores that."""
    for key in start.ignored if not start.wrapped else ():
        flag = catalog.flag(key.text)
        if flag is None:
            message = f'vLLM {catalog.release} has no flag "{key.text}", and ignores a key that is false'
            yield Rule.UNKNOWN_FLAG.problem(message, key.at, warning=True)
        elif flag.style == "negatable" and Trait.CONFIG_FILE_READS_FALSE.of(catalog) is False:
            message = f"vLLM {catalog.release} ignores {key.text}: false, and keeps its default"
            problem = Rule.MISREAD_VALUE.problem(message, key.at, hint=f"write no-{flag.name}: true")
            is_default = catalog.flags[flag.name].get("default") is False
            yield problem if is_default else problem._replace(severity="error")
