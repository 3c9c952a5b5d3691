"""Read and write catalog files.

One file holds any number of releases. Each line is `[name, first release, last release, facts]`, so what
stays the same is stated once. The last release is null while the facts still apply, so adding a release
touches only the lines that differ.

A user's file holds every section, of which `metrics`, `facts` and `classes` may be missing. The built-in ones
of those are files of their own, each with its own list of releases, and are loaded only when used.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache, partial
from itertools import groupby, pairwise
from typing import Any, get_args

from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.rules import Rule, refuse_newer_format
from launchspec.catalog.model import Catalog, Style, spellings_of

FORMAT = 1
# What the release's parser tells, and what is read from its source.
SECTIONS = ("flags", "keys", "variables")
SOURCE_SECTIONS = ("metrics", "facts", "classes")
BUILT_IN = os.path.join(os.path.dirname(__file__), "releases.json")
_WORD_LISTS = ("types", "choices", "known", "on", "aliases", "opposites")
_RELEASE = re.compile(
    r"v?(?P<series>\d{1,6}\.\d{1,6})(?P<patch>(\.\d{1,6}){1,2})?(?P<suffix>\.post\d{1,6})?"
    r"(\+[\w.]+|(-(?!rc|dev|post)[a-z]\w*)+)?",
    re.ASCII,
)
_BOUNDS = ("minimum", "maximum", "above", "below")


def release_order(release: str) -> tuple[int, ...]:
    """Return the leading numbers, for sorting: 0.25.1.dev3+g1a2b sorts as 0.25.1, and 0.25 as 0.25.0."""
    match = re.match(r"v?(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?", release)
    return tuple(int(part or 0) for part in match.groups()) if match else ()


def release_name(text: str) -> str | None:
    """Spell a release as PyPI does, or return None. A tag may add a `v` and a build; 0.25 means 0.25.0."""
    match = _RELEASE.fullmatch(text)
    return f"{match['series']}{match['patch'] or '.0'}{match['suffix'] or ''}" if match else None


def describe_ranges(known: Sequence[str], releases: Iterable[str]) -> str:
    """Format some of the known releases as ranges, such as "0.20.0 to 0.22.1, 0.30.0 and later"."""
    chosen, spans = set(releases), []
    for inside, group in groupby(known, chosen.__contains__):
        first, *rest = group
        if inside and not rest:
            spans.append(first)
        elif inside:
            spans.append(f"{first} and later" if known[-1] in rest else f"{first} to {rest[-1]}")
    return ", ".join(spans)


def unknown_release(release: str, *at: Position, stored: Sequence[str] = ()) -> SpecError:
    """Build the error for a release that has no catalog. `stored` are those that the specs add."""
    name, oldest, newest = release_name(release), releases()[0], releases()[-1]
    known = ", ".join([f"{oldest} to {newest}", *(one for one in stored if one not in releases())])
    fix = f"run `launchspec catalog add {name}`" if name else "write a release as PyPI does"
    hint = f"{fix}; there are catalogs for {known}; for a fork, see `launchspec catalog build --help`"
    return Rule.UNKNOWN_RELEASE.error(f'there is no catalog for vLLM "{release}"', *at, hint=hint)


class History:
    """The releases of one catalog file, oldest first."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.releases: list[str] = document["releases"]
        # Only a file that `catalog add` wrote names the wheel that it was made from.
        self.is_stock: bool = isinstance(document.get("wheel"), dict) and len(self.releases) == 1
        self._document = document
        self._index: dict[str | None, int] = {name: index for index, name in enumerate(self.releases)}
        self._index[None] = len(self.releases) - 1
        self._catalogs: dict[str, Catalog] = {}
        self._variants: dict[str, list[tuple[list[str], Catalog]]] = {}

    def find(self, release: str) -> str | None:
        """Return the release as the file spells it, and never another release."""
        return next((name for name in (release, release_name(release)) if name in self.releases), None)

    def catalog(self, release: str) -> Catalog:
        if release not in self._catalogs:
            flags, keys, variables = (self.section(name, release) for name in SECTIONS)
            metrics, facts, classes = (partial(self.section, name, release) for name in SOURCE_SECTIONS)
            wheel = self._document.get("wheel")
            self._catalogs[release] = Catalog(
                release, flags, keys, variables, metrics, facts, self.is_stock, wheel, classes
            )
        return self._catalogs[release]

    def section(self, section: str, release: str) -> dict[str, Any]:
        """Return one section of a release, by name. It is empty if the file lacks it or the release."""
        if release not in self._index:
            return {}
        index, here, lines = self._index, self._index[release], self._document.get(section, ())
        return {name: facts for name, first, last, facts in lines if index[first] <= here <= index[last]}

    def catalogs(self) -> Iterator[Catalog]:
        return map(self.catalog, self.releases)

    def releases_with(self, name: str) -> list[str]:
        """Return the releases that have this flag, dotted key or variable, spelled in full."""
        spans = sorted(self._spans.get(name, ()))
        return [release for first, last in spans for release in self.releases[first : last + 1]]

    def names_since(self, release: str) -> list[str]:
        """Return the full spellings of the flags, keys and variables of this release and the later ones."""
        start = self._index[release]
        return [name for name, spans in self._spans.items() if max(last for _, last in spans) >= start]

    @cached_property
    def _spans(self) -> dict[str, list[tuple[int, int]]]:
        spans: dict[str, list[tuple[int, int]]] = {}
        for section in SECTIONS if "flags" in self._document else ("classes",):
            for name, first, last, facts in self._document[section]:
                for spelling in spellings_of([(name, facts)]) if section == "flags" else (name,):
                    spans.setdefault(spelling, []).append((self._index[first], self._index[last]))
        return spans

    def variants(self, name: str) -> list[tuple[list[str], Catalog]]:
        """Return each run of releases that treat one flag or variable alike, with a catalog of only that.

        Asking these is far cheaper than building the whole catalog of every release.
        """
        if name not in self._variants:
            flags = [line for line in self._document["flags"] if name in spellings_of([(line[0], line[3])])]
            inside = tuple({f"{line[0]}." for line in flags})
            keys = [line for line in self._document["keys"] if line[0].startswith(inside)]
            variables = [line for line in self._document["variables"] if line[0] == name]
            excerpt = History(
                {"releases": self.releases, "flags": flags, "keys": keys, "variables": variables}
            )
            edges = {0, len(self.releases)}
            for _, first, last, _ in (*flags, *keys, *variables):
                edges |= {self._index[first], self._index[last] + 1}
            runs = (self.releases[start:end] for start, end in pairwise(sorted(edges)))
            self._variants[name] = [(run, excerpt.catalog(run[0])) for run in runs]
        return self._variants[name]

    def describe(self, releases: Iterable[str]) -> str:
        """Format releases as ranges, such as "0.20.0 to 0.22.1, 0.30.0 and later"."""
        return describe_ranges(self.releases, releases)


class _BuiltInHistory(History):
    def __init__(self, document: dict[str, Any]) -> None:
        super().__init__(document)
        self.is_stock = True

    def section(self, section: str, release: str) -> dict[str, Any]:
        if section in SOURCE_SECTIONS:
            return built_in_section(section).section(section, release)
        return super().section(section, release)


@cache
def built_in() -> History:
    with open(BUILT_IN, "rb") as stream:
        return _BuiltInHistory(json.load(stream))


def built_in_file(section: str) -> str:
    """Return the path of the built-in file that holds a section."""
    return BUILT_IN if section in SECTIONS else os.path.join(os.path.dirname(BUILT_IN), f"{section}.json")


@cache
def built_in_section(section: str) -> History:
    """Load the built-in file of `metrics`, `facts` or `classes`."""
    with open(built_in_file(section), "rb") as stream:
        return History(json.load(stream))


def releases() -> list[str]:
    return built_in().releases


def load_catalog(release: str | None = None, *at: Position) -> Catalog:
    """Return a built-in catalog, by default the newest. `at` is where the spec names the release."""
    history = built_in()
    found = history.releases[-1] if release is None else history.find(release)
    if found is None:
        raise unknown_release(release or "", *at)
    return history.catalog(found)


def read_catalog(file: SourceFile, release: str | None = None, *at: Position) -> Catalog:
    """Read a release from a user's catalog file, by default its newest."""
    history = read_history(file)
    found = history.releases[-1] if release is None else history.find(release)
    if found is None:
        forks = [known for known in history.releases if _may_be_fork_of(release or "", known)]
        found = forks[0] if len(forks) == 1 else None
    if found is None:
        hint = f"it has {', '.join(history.releases)}; name one of those, or write `release: null`"
        raise Rule.UNKNOWN_RELEASE.error(f'{file.name} has no release "{release}"', *at, hint=hint)
    return history.catalog(found)


def _may_be_fork_of(release: str, name: str) -> bool:
    """Tell whether a catalog's name, such as 0.25.0+mine, 0.25.0.dev3 or main, names no other release."""
    if base := release_name(name):
        return base == release_name(release)
    return release_order(name) in ((), release_order(release))


@lru_cache(maxsize=16)
def read_history(file: SourceFile) -> History:
    hint = "write it with `launchspec catalog build`"
    try:
        document = json.loads(file.text)
    except (ValueError, RecursionError) as error:
        at = file.at_offset(getattr(error, "pos", 0))
        raise Rule.BAD_CATALOG.error(
            f"{file.name} is not a catalog: it is not valid JSON", at, hint=hint
        ) from None
    version = document.get("format") if isinstance(document, dict) else None
    refuse_newer_format(f"{file.name} has catalog", version, FORMAT, Position(file))
    if fault := ("it has no format number" if version != FORMAT else _find_fault(document)):
        raise Rule.BAD_CATALOG.error(f"{file.name} is not a catalog: {fault}", Position(file), hint=hint)
    return History(document)


def _find_fault(document: dict[str, Any]) -> str | None:
    known = document.get("releases")
    if not known or not _is_words(known):
        return "it lists no releases"
    for section in (*SECTIONS, *(name for name in SOURCE_SECTIONS if name in document)):
        if not isinstance(document.get(section), list):
            return f"it lists no {section}"
        for entry in document[section]:
            match entry:
                case [str(), first, last, dict(facts)] if first in known and last in (*known, None):
                    has_style = section != "flags" or facts.get("style") in get_args(Style)
                    if section in SOURCE_SECTIONS or (has_style and _are_valid_facts(facts)):
                        continue
            return f"cannot read the entry {json.dumps(entry)[:80]}"
    return None


def _is_words(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(word, str) for word in value)


def _are_valid_facts(facts: object, depth: int = 0) -> bool:
    return (
        isinstance(facts, dict)
        and all(_is_words(facts.get(name, [])) for name in _WORD_LISTS)
        and all(isinstance(facts.get(name, 0), int | float) for name in _BOUNDS)
        and isinstance(facts.get("fold", ""), str)
        and ("items" not in facts or (depth < 8 and _are_valid_facts(facts["items"], depth + 1)))
    )


def write_stock_catalog(catalog: Catalog) -> bytes:
    """Format the file of one fetched release, which names its wheel."""
    return write_history([catalog], wheel=catalog.wheel)


def write_history(
    catalogs: Iterable[Catalog], sections: Sequence[str] | None = None, wheel: Mapping[str, str] | None = None
) -> bytes:
    """Format a catalog file. By default it has every section, except a source section that none has."""
    ordered = sorted(catalogs, key=lambda catalog: (release_order(catalog.release), catalog.release))
    names = [catalog.release for catalog in ordered]
    parts = [f'{{"format": {FORMAT},\n"releases": {json.dumps(names)}']
    parts += [f'"wheel": {json.dumps(wheel)}'] if wheel else []
    for section in sections or (*SECTIONS, *SOURCE_SECTIONS):
        tables = [getattr(catalog, section) for catalog in ordered]
        if not sections and section in SOURCE_SECTIONS and not any(tables):
            continue
        lines = []
        for name in sorted({name for table in tables for name in table}):
            # As text, so that a default of 1 differs from one of true.
            texts = [json.dumps(table.get(name), sort_keys=True, separators=(",", ":")) for table in tables]
            for text, group in groupby(range(len(names)), texts.__getitem__):
                run = list(group)
                last = None if run[-1] == len(names) - 1 else names[run[-1]]
                if text != "null":
                    lines.append(f"{json.dumps([name, names[run[0]], last])[:-1]}, {text}]")
        parts.append(f'"{section}": [\n' + ",\n".join(lines) + "\n]")
    return (",\n".join(parts) + "}\n").encode()
