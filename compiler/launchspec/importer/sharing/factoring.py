"""Move what similar launches have in common into bases and overlays."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType

from launchspec.importer.draft import Key
from launchspec.importer.sharing.bases import new_bases, parents_for_the_rest, reuse_bases
from launchspec.importer.sharing.lines import Member, count_settings, families, with_usual_comments
from launchspec.importer.sharing.names import Names, by_launches, by_settings
from launchspec.importer.spec_file import SECTIONS, Spec

# An overlay is worth its file if it takes this many lines more out of the launches than it has.
_WORTH_A_FILE = 4


def reuse_overlays(member: Member, known: Sequence[Spec]) -> None:
    for overlay in sorted(known, key=lambda overlay: -len(overlay.lines)):
        has_all = all(member.agrees(key, line) for key, line in overlay.lines.items())
        if overlay.lines and has_all and member.usable(overlay) == overlay.lines:
            member.take(overlay)


def new_overlays(members: Sequence[Member], names: Names) -> Iterator[Spec]:
    while True:
        options = [(family, keys) for family in families(members) if len(keys := list(_common(family))) > 1]
        family, keys = max(options, key=lambda option: _saved(*option), default=([], []))
        if not keys or _saved(family, keys) < _WORTH_A_FILE:
            return
        lines = {key: with_usual_comments([member.spec.lines[key] for member in family]) for key in keys}
        outside = [member.spec.name for member in members if member not in family]
        candidates = [*by_settings(lines), *by_launches([one.spec.name for one in family], outside), "shared"]
        overlay = Spec("overlay", names.choose(candidates), family[0].spec.at, lines=lines)
        for member in family:
            member.take(overlay)
        yield overlay


def _saved(family: Sequence[Member], keys: Sequence[Key]) -> int:
    return (len(family) - 1) * len(keys)


def _common(family: Sequence[Member]) -> Iterator[Key]:
    """The keys that the launches all set alike, and that an overlay can hold."""
    first = family[0]

    def is_alike(key: Key) -> bool:
        return not key[1].endswith("+") and all(one.own.get(key) == first.own[key] for one in family)

    for section in (section for section in SECTIONS if section != "targets"):
        free = (key for key in first.own if key[0] == section and is_alike(key))
        yield from (key for key in free if all(member.has_place(key) for member in family))
        for keys in zip(*(member.waiting(section) for member in family), strict=False):
            if len(set(keys)) > 1 or not is_alike(keys[0]):
                break
            yield keys[0]


def factor(
    specs: Sequence[Spec],
    free_name: Callable[[str], str],
    known: Sequence[Spec] = (),
    sourced: Mapping[str, Sequence[Spec]] = MappingProxyType({}),
) -> list[Spec]:
    """The new bases and overlays for these launches, which are left with their differences.

    `known` are the project's own layers. `sourced` has, by launch, a spec for each file that it sources.
    """
    members, names = [Member(spec) for spec in specs if spec.kind == "launch"], Names(free_name)
    for member in members:
        reuse_bases(member, [layer for layer in known if layer.kind == "base"])
    bases = list(_sourced_bases([one for one in members if not one.spec.base], sourced, 0, names))
    groups: dict[object, list[Member]] = {}
    for member in members:
        target = next(name for section, name in member.spec.lines if section == "targets")
        groups.setdefault((member.spec.base, target), []).append(member)
    for group in groups.values():
        inherited = [count_settings(group[0].placed)] if group[0].spec.base else []
        made = list(new_bases(group, (), names, inherited))
        bases += *parents_for_the_rest(group, list(made), names), *made
    for member in members:
        reuse_overlays(member, [layer for layer in known if layer.kind == "overlay"])
    return [*bases, *new_overlays(members, names)]


def _sourced_bases(
    members: Sequence[Member], sourced: Mapping[str, Sequence[Spec]], depth: int, names: Names
) -> Iterator[Spec]:
    """A base for each file that launches source, which extends that of the file they source before it."""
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
                member.take(base)
            yield base
        yield from _sourced_bases(group, sourced, depth + 1, names)
