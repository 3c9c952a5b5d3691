"""What similar launches have in common, moved into a base."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from launchspec.importing.draft import Key
from launchspec.importing.spec import IN_BASE, SECTIONS, Line, Spec
from launchspec.load.tree import map_leaves, spell

# One more base is worth reading only if it takes this many lines out of each of its launches.
_WORTH_A_LEVEL = 5
_MAX_LEVELS = 2


def factor(specs: Sequence[Spec], free_name: Callable[[str], str]) -> list[Spec]:
    """The bases for these launches, which are left with their differences."""
    groups = _groups([spec for spec in specs if spec.kind == "launch"])
    return [base for group in groups for base in _bases(group, (), free_name)]


def _bases(group: list[Spec], above: tuple[Spec, ...], free_name: Callable[[str], str]) -> Iterator[Spec]:
    placed = {key for base in above for key in base.lines}
    shared = dict(_shared_lines(group, placed)) if len(group) > 1 else {}
    if sum(section != "targets" for section, _ in shared) < (_WORTH_A_LEVEL if above else 1):
        return
    base = Spec("base", free_name(_base_name(group)), group[0].at, base=group[0].base, lines=shared)
    for spec in group:
        _leave_differences(spec, base)
    yield base
    while len(above) + 1 < _MAX_LEVELS and (family := _family(group)):
        yield from _bases(family, (*above, base), free_name)
        group = [spec for spec in group if not any(spec is member for member in family)]


def _groups(specs: Sequence[Spec]) -> list[list[Spec]]:
    """Launches of one target, that have many keys in common, or half of the few that they have."""
    groups: list[tuple[str, set[Key], list[Spec]]] = []
    for spec in specs:
        target = next(name for section, name in spec.lines if section == "targets")
        keys = {key for key in spec.lines if key[0] != "targets"}
        for other, common, members in groups:
            needed = min(len(common) / 2, len(keys) / 2, _WORTH_A_LEVEL)
            if other == target and len(common & keys) >= max(needed, 1):
                common &= keys
                members.append(spec)
                break
        else:
            groups.append((target, keys, [spec]))
    return [members for _, _, members in groups]


def _family(group: Sequence[Spec]) -> list[Spec]:
    """Those of a group that still have the most lines in common."""
    holders: dict[tuple[Key, str], list[int]] = {}
    for index, spec in enumerate(group):
        for key, line in _own_lines(spec).items():
            holders.setdefault((key, _spelling(line.data)), []).append(index)
    sets = Counter(frozenset(indices) for indices in holders.values() if len(indices) > 1)
    common = {subset: sum(count for wider, count in sets.items() if subset <= wider) for subset in sets}
    families = [subset for subset, count in common.items() if count >= _WORTH_A_LEVEL]
    best = max(families, key=lambda subset: common[subset] * (len(subset) - 1), default=frozenset())
    return [group[index] for index in sorted(best)]


def _own_lines(spec: Spec) -> dict[Key, Line]:
    return {key: line for key, line in spec.lines.items() if line.data is not IN_BASE}


def _base_name(group: Sequence[Spec]) -> str:
    """A name for their base, from the words that all their names have."""
    first, *others = (re.findall(r"[^-_]+", spec.name.lower()) for spec in group)
    shared = [word for word in dict.fromkeys(first) if all(word in words for words in others)]
    return "-".join([*shared, "base"]).lstrip(".+") if shared else "common"


def _shared_lines(group: Sequence[Spec], placed: Collection[Key]) -> Iterator[tuple[Key, Line]]:
    """The lines for the group's base. An earlier base has given the keys in `placed` their order."""
    owned = [_own_lines(spec) for spec in group]
    for section in SECTIONS:
        columns = [[key for key in lines if key[0] == section] for lines in owned]
        ordered = any(section in spec.ordered for spec in group)
        for key in columns[0]:
            free = not ordered or key in placed
            if free and all(key in lines for lines in owned) and (line := _majority_line(key, group, False)):
                yield key, line
        # A base's keys come first, so only a common beginning can move there.
        rows = zip(*([key for key in column if key not in placed] for column in columns), strict=False)
        for keys in rows if ordered else ():
            line = _majority_line(keys[0], group, True) if len(set(keys)) == 1 else None
            if line is None:
                break
            yield keys[0], line


def _majority_line(key: Key, group: Sequence[Spec], holds_a_place: bool) -> Line | None:
    """The line as most of the group has it, if the others can override that."""
    lines = [spec.lines[key] for spec in group]
    [(spelling, count)] = Counter(_spelling(line.data) for line in lines).most_common(1)
    if count < len(lines) and key[0] == "switches":
        if len({_spelling({k: v for k, v in line.data.items() if k != "default"}) for line in lines}) > 1:
            return None
    elif count < len(lines):
        merges = any(isinstance(line.data, dict) and "$expand" not in line.data for line in lines)
        if merges or not (holds_a_place or 2 * count > len(lines)):
            return None
    agreeing = [line for line in lines if _spelling(line.data) == spelling]
    [((above, beside), count)] = Counter((line.above, line.beside) for line in agreeing).most_common(1)
    return agreeing[0]._replace(above=above if count > 1 else (), beside=beside if count > 1 else "")


def _leave_differences(spec: Spec, base: Spec) -> None:
    spec.base = base.name
    lines = {}
    for key, line in spec.lines.items():
        shared = base.lines.get(key)
        if shared and line[2:] == shared[2:]:
            line = Line(line.data, line.at)
        if shared and _spelling(line.data) == _spelling(shared.data):
            line = line._replace(data=IN_BASE)
        elif shared and key[0] == "switches":
            key, line = ("defaults", key[1]), line._replace(data=line.data.get("default", ""))
        elif shared and key[0] in ("vars", "env") and _extends(line.data, shared.data):
            key, line = (key[0], f"{key[1]}+"), line._replace(data=line.data[len(shared.data) :])
        lines[key] = line
    spec.lines = lines


def _extends(words: object, start: object) -> bool:
    if not isinstance(words, list) or not isinstance(start, list):
        return False
    return _spelling(words[: len(start)]) == _spelling(start)


def _spelling(data: object) -> str:
    """A text to compare data by, since 1, 1.0, 1.00 and true are all equal to Python."""
    return repr(map_leaves(data, lambda leaf: (spell(leaf), isinstance(leaf, str))))
