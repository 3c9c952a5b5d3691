"""Choose bases for imported launches: existing ones where they fit, and new ones for the rest."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from launchspec.importer.draft import Key
from launchspec.importer.sharing.lines import Member, candidate_groups, majority_line, shared_lines
from launchspec.importer.sharing.names import LayerNames, names_from_launches, names_from_settings
from launchspec.importer.spec_file import Line, Spec, count_settings

# Another level of bases is worth it only if it removes this many lines from each of its launches.
_MIN_LINES_PER_LEVEL = 5
_MAX_LEVELS = 4


def reuse_bases(member: Member, known: Sequence[Spec]) -> None:
    """Give a launch the existing base that fits it best, then the best base that extends that, and so on."""

    def gain(base: Spec) -> int:
        return sum(1 if member.agrees(key, line) else -1 for key, line in base.lines.items())

    for _ in known:
        children = (base for base in known if base.base == member.spec.base and count_settings(base.lines))
        best = max((base for base in children if member.usable(base) == base.lines), key=gain, default=None)
        # Naming the same target is not enough of a gain.
        if best is None or gain(best) < 1 + any(section == "targets" for section, _ in best.lines):
            return
        member.add_layer(best)


def sourced_bases(
    members: Sequence[Member], sourced: Mapping[str, Sequence[Spec]], names: LayerNames, depth: int = 0
) -> Iterator[Spec]:
    """Make a base of each file that launches source. It extends the base of the file sourced before it."""
    groups: dict[int, tuple[Spec, list[Member]]] = {}
    for member in members:
        for file in sourced.get(member.spec.name, ())[depth : depth + 1]:
            groups.setdefault(id(file), (file, []))[1].append(member)
    for file, group in groups.values():
        base = dataclasses.replace(file, kind="base", base=group[0].spec.base, unchecked=False)
        for member in group:
            base.lines = member.usable(base)
        if count_settings(base.lines):
            base.name = names.choose([file.name])
            for member in group:
                member.add_layer(base)
            yield base
        yield from sourced_bases(group, sourced, names, depth + 1)


def new_bases(
    group: Sequence[Member], others: Sequence[Member], names: LayerNames, inherited: Sequence[int] = ()
) -> Iterator[Spec]:
    """Make bases for launches with the same parent, or none. `inherited` counts each ancestor's settings."""
    rest = list(group)
    while len(rest) > 1 and len(inherited) < _MAX_LEVELS:
        family, lines = _best_family(rest, inherited, try_all=len(rest) == len(group))
        if not family:
            return
        rest = [member for member in rest if member not in family]
        outside = [member for member in (*others, *group) if member not in family]
        base = Spec("base", "", family[0].spec.at, base=family[0].spec.base, lines=lines)
        candidates = [*names_from_launches(family, outside), *(names_from_settings(lines) if outside else ())]
        base.name = names.choose([*(f"{name}-base" for name in candidates), "common"])
        for member in family:
            member.add_layer(base)
        yield base
        yield from new_bases(family, outside, names, (*inherited, count_settings(lines)))


def split_bases(group: Sequence[Member], bases: list[Spec], names: LayerNames) -> Iterator[Spec]:
    """Give each launch without a base the part of another base that it can use, split off as a parent.

    So a launch keeps a base even when the launch that it shared one with joins a closer family.
    """
    for member in (member for member in group if not member.spec.base):
        shared = [(base, _usable_prefix(base, member)) for base in bases if not base.base]
        agreeing = [
            count_settings(key for key, line in lines.items() if member.agrees(key, line))
            for _, lines in shared
        ]
        if max(agreeing, default=0) < 2:
            continue
        base, lines = shared[agreeing.index(max(agreeing))]
        if lines != base.lines:
            parent = Spec("base", names.choose(["common"]), base.at, lines=lines)
            base.base, base.lines = parent.name, {k: line for k, line in base.lines.items() if k not in lines}
            bases.append(base := parent)
            yield parent
        member.add_layer(base)


def _usable_prefix(base: Spec, member: Member) -> dict[Key, Line]:
    """Return the base's lines that the launch can use, and that may come before the base's other lines."""
    usable, ended = member.usable(base), set()
    for key in base.lines:
        if not member.is_order_free(key) and (key not in usable or key[0] in ended):
            usable.pop(key, None)
            ended.add(key[0])
    return usable


def _best_family(
    group: list[Member], inherited: Sequence[int], try_all: bool
) -> tuple[list[Member], dict[Key, Line]]:
    """Find the launches for which a base saves the most lines, and the lines of that base.

    With `try_all`, prefer the whole group if it shares enough.
    """
    best: tuple[int, list[Member], dict[Key, Line]] = 0, [], {}
    for family in (*([group] if try_all else ()), *candidate_groups(group, by_key=True)):
        lines = dict(shared_lines(family, partial(majority_line, family)))
        # Without a minimum, a small file that shares one line with a family would cost it its base.
        needed = max(1, min(_MIN_LINES_PER_LEVEL, min(member.size for member in family) // 2))
        if inherited:
            needed = (
                _MIN_LINES_PER_LEVEL
                if sum(inherited) >= _MIN_LINES_PER_LEVEL
                else max(2, needed - sum(inherited))
            )
        if count_settings(lines) < needed:
            continue
        if family is group:
            return family, lines
        saved = sum(sum(member.agrees(key, line) for member in family) - 1 for key, line in lines.items())
        best = max(best, (saved, family, lines), key=lambda option: option[0])
    return best[1:]
