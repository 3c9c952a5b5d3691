"""Name new bases and overlays after the launches that use them, or after their settings."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from launchspec.base.yaml_tree import spell
from launchspec.importer.draft import Key
from launchspec.importer.sharing.lines import Member
from launchspec.importer.spec_file import Line

_GENERIC_WORDS = ("vllm", "use", "enable", "max", "num")
_MAX_LENGTH = 40


class LayerNames:
    """Gives each layer the first of its candidate names that no other new layer has."""

    def __init__(self, free_name: Callable[[str], str]) -> None:
        self._free_name = free_name
        self._chosen: set[str] = set()

    def choose(self, candidates: Iterable[str]) -> str:
        names = list(candidates)
        wanted = next((name for name in names if name not in self._chosen), names[0])
        self._chosen.add(wanted)
        return self._free_name(wanted)


def names_from_launches(group: Sequence[Member], others: Sequence[Member]) -> Iterator[str]:
    """Yield a name of the words in all the launches' names, then one of those in most but few `others`."""
    counts = Counter(word for member in group for word in dict.fromkeys(_words(member.spec.name)))
    elsewhere = Counter(word for member in others for word in set(_words(member.spec.name)))
    shared = [word for word, count in counts.items() if count == len(group)]
    distinctive = [word for word, n in counts.items() if 4 * n >= 3 * len(group) and 4 * elsewhere[word] <= n]
    if not others or set(shared) & set(distinctive):
        yield from _joined(shared)
    yield from _joined(distinctive if others else ())


def names_from_settings(lines: Mapping[Key, Line]) -> Iterator[str]:
    """Yield the word that most keys start with, then each key with its value, word values first."""
    settings = {key[1]: line.data for key, line in lines.items() if key[0] != "targets"}
    starts = Counter(word for name in settings for word in key_words(name)[:1])
    yield from (word for word, count in starts.items() if count > 1 and 3 * count >= 2 * len(settings))
    for name, data in sorted(settings.items(), key=lambda pair: _rank(pair[1])):
        value = _words(spell(data)) if _rank(data) in (0, 2) else []
        yield from _joined([*key_words(name), *value])


def key_words(name: str) -> list[str]:
    """Split a key into words, leaving out generic ones unless nothing else is left."""
    words = _words(name)
    return [word for word in words if word not in _GENERIC_WORDS] or words


def _rank(data: object) -> int:
    if isinstance(data, str) and re.fullmatch(r"[A-Za-z][\w.-]{0,19}", data):
        return 0
    if data is True or isinstance(data, dict):
        return 1
    return 2 if isinstance(data, int | float) else 3


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9][a-z0-9.]*", name.lower())


def _joined(words: Iterable[str]) -> Iterator[str]:
    name = "-".join(words)
    if name:
        yield name if len(name) <= _MAX_LENGTH else name[: _MAX_LENGTH + 1].rsplit("-", 1)[0]
