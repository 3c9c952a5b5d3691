"""Leave out the files of other launches, so that a command about a few does not pay for the whole project."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.source import Source
from launchspec.pipeline.load.documents import is_yaml

_KIND = re.compile(r"""\bkind["']?[ \t]*:[ \t]*["']?(\w*)""")
_NAME = re.compile(r"""^name: +(["']?)([\w.-]+)\1[ \t]*(?:#.*)?$""", re.MULTILINE)
_WORD = re.compile(r"[\w.-]+")
# Such a launch may differ though its own file does not.
_READS_OUTSIDE = re.compile(r"""\.\./|[\s"'\[,](?:[\w-]+/)*\.[A-Za-z_]|\$command""")


class SomeLaunches:
    """A Source without the files that hold only one unwanted launch, or only a bundle."""

    def __init__(self, source: Source, hidden: Collection[str]) -> None:
        self.name = source.name
        self._source, self._hidden = source, hidden

    def files(self, under: str = "") -> list[str]:
        return [path for path in self._source.files(under) if path not in self._hidden]

    def read(self, path: str) -> SourceFile:
        return self._source.read(path)

    def folder_of(self, path: str) -> Path:
        return self._source.folder_of(path)


def only_launches(source: Source, names: Collection[str]) -> Source:
    """Return the specs that these launches need. A node is named <launch>.<node>."""
    texts = _texts(source, only_specs=True)
    wanted = {*names, *(name.rpartition(".")[0] for name in names)}
    return _without_others(source, texts, wanted) if texts else source


def only_changed_launches(old: Source, new: Source) -> tuple[Source, Source]:
    """Return both sides without the launches that are the same, if only launches' own files changed."""
    before, after = _texts(old, only_specs=False), _texts(new, only_specs=False)
    changed = [path for path, text in before.items() if text != after.get(path)]
    names = [(_launch_in(path, before[path]), _launch_in(path, after.get(path, ""))) for path in changed]
    if not before or before.keys() != after.keys() or not all(one and one == other for one, other in names):
        return old, new
    # A launch may read another's file, as its --config.
    if any(Path(path).name in text for path in changed[:50] for text in after.values()) or changed[50:]:
        return old, new
    wanted = {str(name) for name, _ in names}
    wanted |= {_launch_in(path, text) or "" for path, text in after.items() if _READS_OUTSIDE.search(text)}
    return _without_others(old, before, wanted), _without_others(new, after, wanted)


def _texts(source: Source, only_specs: bool) -> dict[str, str]:
    """Read the files. Return none if one cannot be read, which the whole project's compile then reports."""
    try:
        return {path: source.read(path).text for path in source.files() if is_yaml(path) or not only_specs}
    except SpecError:
        return {}


def _launch_in(path: str, text: str) -> str | None:
    """Return the name of the file's launch, if it is plain text and the file holds nothing else."""
    is_alone = is_yaml(path) and _KIND.findall(text) == ["launch"] and "\n---" not in text
    found = _NAME.search(text) if is_alone else None
    return found[2] if found else None


def _without_others(source: Source, texts: Mapping[str, str], wanted: set[str]) -> Source:
    names = {path: _launch_in(path, text) for path, text in texts.items() if is_yaml(path)}
    bundles = {path for path in names if not names[path] and _KIND.findall(texts[path]) == ["bundle"]}
    shared = [texts[path] for path, name in names.items() if not name and path not in bundles]
    if any("pairs-with" in text for text in shared):
        return source
    # Either half of a pair is checked against the other, and a trace names its launch.
    pairs = [texts[path] for path, name in names.items() if name and "pairs-with" in texts[path]]
    wanted = wanted.union(*map(_WORD.findall, (*shared, *pairs)))
    return SomeLaunches(
        source, bundles | {path for path, name in names.items() if name and name not in wanted}
    )
