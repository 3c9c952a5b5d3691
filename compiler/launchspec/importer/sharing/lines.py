"""Compare a launch's lines with those of a layer, and remove the lines that the layer provides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from launchspec.base.yaml_tree import map_leaves, spell
from launchspec.importer.draft import Key
from launchspec.importer.spec_file import IN_BASE, OPTION_SEPARATOR, SECTIONS, Line, Spec, count_settings


def fingerprint(data: object) -> str:
    """Return a text for comparing data exactly, since Python finds 1, 1.0, 1.00 and true all equal."""
    return repr(map_leaves(data, lambda leaf: (spell(leaf), isinstance(leaf, str))))


class Member:
    """A launch whose lines are being moved into layers."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        # The keys that one of its layers sets. That layer has fixed their order in the generated files.
        self.placed: set[Key] = set()
        # The fingerprint of each line that no layer provides yet.
        self.remaining = {key: fingerprint(line.data) for key, line in spec.lines.items()}
        self.size = count_settings(self.remaining)

    def is_order_free(self, key: Key) -> bool:
        """Tell whether the key can move to a layer without changing any order that matters."""
        return key[0] not in self.spec.ordered or key in self.placed or key == ("serve", "model")

    def ordered_keys(self, section: str) -> list[Key]:
        """List a section's keys that a layer can take only from the front, since its keys come first."""
        return [key for key in self.remaining if key[0] == section and not self.is_order_free(key)]

    def usable(self, layer: Spec) -> dict[Key, Line]:
        """Return the layer's lines that this launch has too, or can override."""
        next_keys = {section: iter(self.ordered_keys(section)) for section in self.spec.ordered}
        lines = {}
        for key, line in layer.lines.items():
            if key not in self.remaining or not can_override(key, line, self.spec.lines[key]):
                continue
            if self.is_order_free(key) or next(next_keys[key[0]], None) == key:
                lines[key] = line
            else:
                next_keys[key[0]] = iter(())
        return lines

    def agrees(self, key: Key, line: Line) -> bool:
        return self.remaining.get(key) == fingerprint(line.data)

    def add_layer(self, layer: Spec) -> None:
        """Make the launch use the layer, and keep only the lines in which it differs."""
        if layer.kind == "base":
            self.spec.base = layer.name
        else:
            self.spec.overlays.append(layer.name)
        lines, remaining = {}, {}
        for key, line in self.spec.lines.items():
            if shared := layer.lines.get(key):
                key, line = self._difference(key, line, shared)
            lines[key] = line
            if line.data is not IN_BASE:
                remaining[key] = self.remaining.get(key) or fingerprint(line.data)
        self.spec.lines, self.remaining = lines, remaining
        self.placed.update(layer.lines)

    def _difference(self, key: Key, line: Line, shared: Line) -> tuple[Key, Line]:
        if line[2:] == shared[2:]:
            line = Line(line.data, line.at)
        if self.agrees(key, shared):
            return key, line._replace(data=IN_BASE)
        if key[0] == "switches":
            return ("defaults", key[1]), line._replace(data=line.data.get("default", ""))
        if key[0] in ("vars", "env") and _extends(line.data, shared.data) and self.is_order_free(key):
            return (key[0], f"{key[1]}+"), line._replace(data=line.data[len(shared.data) :])
        return key, line


def can_override(key: Key, below: Line, above: Line) -> bool:
    """Tell whether a launch that inherits the line `below` can still get the value of `above`."""
    if key[0] == "switches":
        old, new = ({k: v for k, v in line.data.items() if k != "default"} for line in (below, above))
        return fingerprint(old) == fingerprint(new)
    merges = any(isinstance(line.data, dict) and "$expand" not in line.data for line in (below, above))
    return not (merges or key[1].endswith("+")) or fingerprint(below.data) == fingerprint(above.data)


def candidate_groups(members: Sequence[Member], by_key: bool = False) -> Iterator[list[Member]]:
    """Yield groups of launches that share a line or, with `by_key`, a key. The best come first."""
    members_with: dict[object, list[int]] = {}
    for index, member in enumerate(members):
        for line in member.remaining.items():
            for mark in (line, line[0])[: 1 + by_key]:
                members_with.setdefault(mark, []).append(index)
    sets = Counter(frozenset(indices) for indices in members_with.values() if len(indices) > 1)
    widest = sorted(sets, key=lambda subset: -sets[subset] * len(subset))[:200]
    common = {subset: sum(sets[wider] for wider in widest if subset <= wider) for subset in widest}
    for subset in sorted(common, key=lambda subset: -common[subset] * (len(subset) - 1))[:60]:
        yield [members[index] for index in sorted(subset)]


def shared_lines(group: Sequence[Member], pick: Callable[[Key], Line | None]) -> Iterator[tuple[Key, Line]]:
    """Yield the lines that one layer could provide for the whole group. `pick` gives a key's line, if any."""
    for section in SECTIONS:
        for key in (key for key in group[0].remaining if key[0] == section):
            in_all = all(key in member.remaining and member.is_order_free(key) for member in group)
            if in_all and (line := pick(key)):
                yield key, line
        # A layer's keys come first, so where order matters only a common prefix can move there.
        for keys in zip(*(member.ordered_keys(section) for member in group), strict=False):
            if len(set(keys)) > 1 or not (line := pick(keys[0])):
                break
            yield keys[0], line


def majority_line(group: Sequence[Member], key: Key) -> Line | None:
    """Return the key's most common line in the group, if the other launches can override it."""
    # A launch that inherited an object's name would replace another launch in the cluster.
    if key[0] == "targets" and key[1].split(OPTION_SEPARATOR)[1:] == ["name"]:
        return None
    [(usual, count)] = Counter(member.remaining[key] for member in group).most_common(1)
    # An ordered key needs no majority: leaving it out would keep all later keys out of the base too.
    if group[0].is_order_free(key) and key[0] != "switches" and 2 * count <= len(group):
        return None
    line = with_common_comments(
        [member.spec.lines[key] for member in group if member.remaining[key] == usual]
    )
    differing = (member.spec.lines[key] for member in group if member.remaining[key] != usual)
    return line if all(can_override(key, line, other) for other in differing) else None


def with_common_comments(lines: Sequence[Line]) -> Line:
    """Return the first of some equal lines, with their most common comments if at least two share them."""
    [((above, beside), count)] = Counter((line.above, line.beside) for line in lines).most_common(1)
    return lines[0]._replace(above=above if count > 1 else (), beside=beside if count > 1 else "")


def _extends(words: object, start: object) -> bool:
    if not isinstance(words, list) or not isinstance(start, list):
        return False
    return fingerprint(words[: len(start)]) == fingerprint(start)
