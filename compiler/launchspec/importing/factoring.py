"""What similar launches have in common, moved into bases and overlays."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType

from launchspec.importing._sharing.bases import new_bases, parents_for_the_rest, reuse_bases
from launchspec.importing._sharing.lines import Member, count_settings
from launchspec.importing._sharing.names import Names
from launchspec.importing._sharing.overlays import new_overlays, reuse_overlays
from launchspec.importing.spec import Spec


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
