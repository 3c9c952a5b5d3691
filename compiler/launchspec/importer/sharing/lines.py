"""How a launch's lines compare with a layer's, and what is left of them once it has that layer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from launchspec.base.yaml_tree import map_leaves, spell
from launchspec.importer.draft import Key
from launchspec.importer.spec_file import IN_BASE, Line, Spec, _is_setting


def spelling(data: object) -> str:
    """A text to compare data by, since 1, 1.0, 1.00 and true are all equal to Python."""
    return repr(map_leaves(data, lambda leaf: (spell(leaf), isinstance(leaf, str))))


class Member:
    """A launch that is being shared out, and what its layers have taken of it so far."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        # The keys to which a layer has given their place, where order shows in the output.
        self.placed: set[Key] = set()
        # The spelling of each line that no layer has yet.
        self.own = {key: spelling(line.data) for key, line in spec.lines.items()}
        self.size = count_settings(self.own)

    def has_place(self, key: Key) -> bool:
        return key[0] not in self.spec.ordered or key in self.placed or key == ("serve", "model")

    def waiting(self, section: str) -> list[Key]:
        """The keys of a section that a layer can take only in this order, since its keys come first."""
        return [key for key in self.own if key[0] == section and not self.has_place(key)]

    def usable(self, layer: Spec) -> dict[Key, Line]:
        """The lines of a layer that this launch has too, or can override."""
        waiting = {section: iter(self.waiting(section)) for section in self.spec.ordered}
        lines = {}
        for key, line in layer.lines.items():
            if key not in self.own or not can_override(key, line, self.spec.lines[key]):
                continue
            if self.has_place(key) or next(waiting[key[0]], None) == key:
                lines[key] = line
            else:
                waiting[key[0]] = iter(())
        return lines

    def agrees(self, key: Key, line: Line) -> bool:
        return self.own.get(key) == spelling(line.data)

    def take(self, layer: Spec) -> None:
        """Give the launch the layer, and leave it its differences."""
        if layer.kind == "base":
            self.spec.base = layer.name
        else:
            self.spec.overlays.append(layer.name)
        lines, own = {}, {}
        for key, line in self.spec.lines.items():
            if shared := layer.lines.get(key):
                key, line = self._difference(key, line, shared)
            lines[key] = line
            if line.data is not IN_BASE:
                own[key] = self.own.get(key) or spelling(line.data)
        self.spec.lines, self.own = lines, own
        self.placed.update(layer.lines)

    def _difference(self, key: Key, line: Line, shared: Line) -> tuple[Key, Line]:
        if line[2:] == shared[2:]:
            line = Line(line.data, line.at)
        if self.agrees(key, shared):
            return key, line._replace(data=IN_BASE)
        if key[0] == "switches":
            return ("defaults", key[1]), line._replace(data=line.data.get("default", ""))
        if key[0] in ("vars", "env") and _extends(line.data, shared.data) and self.has_place(key):
            return (key[0], f"{key[1]}+"), line._replace(data=line.data[len(shared.data) :])
        return key, line


def count_settings(keys: Iterable[Key]) -> int:
    return sum(map(_is_setting, keys))


def can_override(key: Key, below: Line, above: Line) -> bool:
    """Whether a launch that has the line `below` from a layer can still get that `above`."""
    if key[0] == "switches":
        return (
            len({spelling({k: v for k, v in line.data.items() if k != "default"}) for line in (below, above)})
            == 1
        )
    merges = any(isinstance(line.data, dict) and "$expand" not in line.data for line in (below, above))
    return not (merges or key[1].endswith("+")) or spelling(below.data) == spelling(above.data)


def families(members: Sequence[Member], by_key: bool = False) -> Iterator[list[Member]]:
    """Sets of launches that have a line in common, or with `by_key` a key, the most promising first."""
    holders: dict[object, list[int]] = {}
    for index, member in enumerate(members):
        for line in member.own.items():
            for mark in (line, line[0])[: 1 + by_key]:
                holders.setdefault(mark, []).append(index)
    sets = Counter(frozenset(indices) for indices in holders.values() if len(indices) > 1)
    widest = sorted(sets, key=lambda subset: -sets[subset] * len(subset))[:200]
    common = {subset: sum(sets[wider] for wider in widest if subset <= wider) for subset in widest}
    for subset in sorted(common, key=lambda subset: -common[subset] * (len(subset) - 1))[:60]:
        yield [members[index] for index in sorted(subset)]


def with_usual_comments(lines: Sequence[Line]) -> Line:
    """The first of some equal lines, with the comments that most of them have, if two do."""
    [((above, beside), count)] = Counter((line.above, line.beside) for line in lines).most_common(1)
    return lines[0]._replace(above=above if count > 1 else (), beside=beside if count > 1 else "")


def _extends(words: object, start: object) -> bool:
    if not isinstance(words, list) or not isinstance(start, list):
        return False
    return spelling(words[: len(start)]) == spelling(start)
