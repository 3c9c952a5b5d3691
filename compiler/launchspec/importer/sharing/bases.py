"""Choose bases for imported launches: existing ones where they fit, and new ones for the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from launchspec.base.yaml_tree import Map, map_leaves
from launchspec.importer.draft import Key
from launchspec.importer.sharing.lines import (
    Member,
    can_override,
    count_settings,
    families,
    with_usual_comments,
)
from launchspec.importer.sharing.names import Names, by_launches, by_settings
from launchspec.importer.spec_file import _WITHIN, SECTIONS, Line, Spec, _option_lines
from launchspec.pipeline.load.documents import Document

# They change no value of a launch.
_HARMLESS = ("kind", "name", "doc", "base", "vllm", "gpu", "allow")
# One more base is worth reading only if it takes this many lines out of each of its launches.
_WORTH_A_LEVEL = 5
_MAX_LEVELS = 4


def known_layers(documents: Iterable[Document]) -> Iterator[Spec]:
    """Each base or overlay that holds nothing but such settings as import writes."""
    for document in documents:
        data = dict(document.data)
        if isinstance(targets := data.get("targets"), list):
            data["targets"] = {str(name): {} for name in targets}
        sections = {key: value for key, value in data.items() if key not in _HARMLESS}
        is_plain = all(key in SECTIONS and isinstance(value, dict) for key, value in sections.items())
        if document.kind not in ("base", "overlay") or not is_plain or isinstance(data.get("base"), Map):
            continue
        lines = {
            (section, key): Line(map_leaves(value, lambda leaf: leaf), document.at)
            for section, values in sections.items()
            for key, value in values.items()
        }
        for key in [key for key in lines if key[0] == "targets" and isinstance(lines[key].data, dict)]:
            lines |= _option_lines(key[1], lines[key].data, document.at, {})
        if all(isinstance(line.data, dict) for key, line in lines.items() if key[0] == "switches"):
            yield Spec(document.kind, document.name, document.at, base=str(data.get("base", "")), lines=lines)


def reuse_bases(member: Member, known: Sequence[Spec]) -> None:
    """Give a launch the known base that suits it best, and then the best of those that extend that one."""
    for _ in known:
        gains = {
            base.name: sum(1 if member.agrees(key, line) else -1 for key, line in base.lines.items())
            for base in known
            if base.base == member.spec.base
            and count_settings(base.lines)
            and member.usable(base) == base.lines
        }
        best = max(gains, key=gains.__getitem__, default="")
        if gains.get(best, 0) < 1 + (
            "targets" in {key[0] for b in known if b.name == best for key in b.lines}
        ):
            return
        member.take(next(base for base in known if base.name == best))


def new_bases(
    group: Sequence[Member], others: Sequence[Member], names: Names, inherited: Sequence[int] = ()
) -> Iterator[Spec]:
    """Bases for launches that have one parent, or none. `inherited` counts the settings of each ancestor."""
    rest = list(group)
    while len(rest) > 1 and len(inherited) < _MAX_LEVELS:
        family, lines = _best_family(rest, inherited, try_all=len(rest) == len(group))
        if not family:
            return
        rest = [member for member in rest if member not in family]
        outside = [member for member in (*others, *group) if member not in family]
        base = Spec("base", "", family[0].spec.at, base=family[0].spec.base, lines=lines)
        candidates = by_launches(*([member.spec.name for member in some] for some in (family, outside)))
        told = [f"{name}-base" for name in (*candidates, *(by_settings(lines) if outside else ()))]
        base.name = names.choose([*told, "common"])
        for member in family:
            member.take(base)
        yield base
        yield from new_bases(family, outside, names, (*inherited, count_settings(lines)))


def parents_for_the_rest(group: Sequence[Member], bases: list[Spec], names: Names) -> Iterator[Spec]:
    """For launches that are left without a base, what they have of a family's base, as that one's parent.

    So a launch keeps a base when a new file takes away the one that it shared with.
    """
    for member in (member for member in group if not member.spec.base):
        shared = [(base, _beginning(base, member)) for base in bases if not base.base]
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
        member.take(base)


def _beginning(base: Spec, member: Member) -> dict[Key, Line]:
    """The lines of a base that a launch can use, and that can come before the others."""
    usable, ended = member.usable(base), set()
    for key in base.lines:
        if not member.has_place(key) and (key not in usable or key[0] in ended):
            usable.pop(key, None)
            ended.add(key[0])
    return usable


def _best_family(
    group: list[Member], inherited: Sequence[int], try_all: bool
) -> tuple[list[Member], dict[Key, Line]]:
    """The launches that a base would save the most lines, and its lines. All of them, if that is worth it."""
    best: tuple[int, list[Member], dict[Key, Line]] = 0, [], {}
    for family in (*([group] if try_all else ()), *families(group, by_key=True)):
        lines = dict(_shared_lines(family))
        # So that a small file which shares a line with a family does not cost the family its base.
        needed = max(1, min(_WORTH_A_LEVEL, min(member.size for member in family) // 2))
        if inherited:
            needed = _WORTH_A_LEVEL if sum(inherited) >= _WORTH_A_LEVEL else max(2, needed - sum(inherited))
        if count_settings(lines) < needed:
            continue
        if family is group:
            return family, lines
        saved = sum(sum(member.agrees(key, line) for member in family) - 1 for key, line in lines.items())
        best = max(best, (saved, family, lines), key=lambda option: option[0])
    return best[1:]


def _shared_lines(group: Sequence[Member]) -> Iterator[tuple[Key, Line]]:
    for section in SECTIONS:
        for key in group[0].own:
            in_all = key[0] == section and all(key in one.own and one.has_place(key) for one in group)
            if in_all and not _names_an_object(key) and (line := _majority_line(key, group, False)):
                yield key, line
        # A base's keys come first, so only a common beginning can move there.
        for keys in zip(*(member.waiting(section) for member in group), strict=False):
            line = _majority_line(keys[0], group, True) if len(set(keys)) == 1 else None
            if line is None:
                break
            yield keys[0], line


def _names_an_object(key: Key) -> bool:
    """A launch that inherited such a line would replace another in the cluster."""
    return key[0] == "targets" and key[1].split(_WITHIN)[1:] == ["name"]


def _majority_line(key: Key, group: Sequence[Member], holds_a_place: bool) -> Line | None:
    """The line as most of the group has it, if the others can override that."""
    [(usual, count)] = Counter(member.own[key] for member in group).most_common(1)
    if not (holds_a_place or key[0] == "switches" or 2 * count > len(group)):
        return None
    line = with_usual_comments([member.spec.lines[key] for member in group if member.own[key] == usual])
    differing = (member.spec.lines[key] for member in group if member.own[key] != usual)
    return line if all(can_override(key, line, other) for other in differing) else None
