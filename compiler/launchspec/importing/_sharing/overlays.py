"""Overlays for the groups of lines that recur in launches, whatever their bases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from launchspec.importing._sharing.lines import Member, families, with_usual_comments
from launchspec.importing._sharing.names import Names, by_launches, by_settings
from launchspec.importing.draft import Key
from launchspec.importing.spec import SECTIONS, Spec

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
