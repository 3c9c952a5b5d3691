"""Move the settings that launches share into layers: first into bases, and the rest into overlays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from launchspec.base.yaml_tree import Map, map_leaves
from launchspec.importer.draft import Key
from launchspec.importer.sharing.bases import new_bases, reuse_bases, sourced_bases, split_bases
from launchspec.importer.sharing.lines import Member, candidate_groups, shared_lines, with_common_comments
from launchspec.importer.sharing.names import LayerNames, names_from_launches, names_from_settings
from launchspec.importer.spec_file import SECTIONS, Line, Spec, count_settings, target_lines
from launchspec.pipeline.load.documents import Document

# The keys of a layer that change no value of a launch.
_NEUTRAL_KEYS = ("kind", "name", "doc", "base", "vllm", "gpu", "allow")
# An overlay is worth a file only if it removes this many more lines from the launches than it has.
_MIN_LINES_SAVED = 4


def known_layers(documents: Iterable[Document]) -> Iterator[Spec]:
    """Yield the existing bases and overlays that have only the kinds of settings that import writes."""
    for document in documents:
        data = dict(document.data)
        if isinstance(targets := data.get("targets"), list):
            data["targets"] = {str(name): {} for name in targets}
        sections = {key: value for key, value in data.items() if key not in _NEUTRAL_KEYS}
        is_plain = all(key in SECTIONS and isinstance(value, dict) for key, value in sections.items())
        if document.kind not in ("base", "overlay") or not is_plain or isinstance(data.get("base"), Map):
            continue
        lines = {
            (section, key): Line(map_leaves(value, lambda leaf: leaf), document.at)
            for section, values in sections.items()
            for key, value in values.items()
        }
        for key in [key for key in lines if key[0] == "targets" and isinstance(lines[key].data, dict)]:
            lines |= target_lines(key[1], lines[key].data, document.at, {})
        if all(isinstance(line.data, dict) for key, line in lines.items() if key[0] == "switches"):
            yield Spec(document.kind, document.name, document.at, base=str(data.get("base", "")), lines=lines)


def factor(
    specs: Sequence[Spec], names: LayerNames, known: Sequence[Spec], sourced: Mapping[str, Sequence[Spec]]
) -> list[Spec]:
    """Return new bases and overlays for these launches, and remove the shared lines from the launches.

    `known` has the project's existing layers. `sourced` has, by launch, a spec for each file that it sources.
    """
    members = [Member(spec) for spec in specs if spec.kind == "launch"]
    for member in members:
        reuse_bases(member, [layer for layer in known if layer.kind == "base"])
    bases = list(sourced_bases([member for member in members if not member.spec.base], sourced, names))
    groups: dict[object, list[Member]] = {}
    for member in members:
        target = next(name for section, name in member.spec.lines if section == "targets")
        groups.setdefault((member.spec.base, target), []).append(member)
    for group in groups.values():
        inherited = [count_settings(group[0].placed)] if group[0].spec.base else []
        made = list(new_bases(group, (), names, inherited))
        bases += *split_bases(group, list(made), names), *made
    for member in members:
        _reuse_overlays(member, [layer for layer in known if layer.kind == "overlay"])
    return [*bases, *_new_overlays(members, names)]


def _reuse_overlays(member: Member, known: Sequence[Spec]) -> None:
    for overlay in sorted(known, key=lambda overlay: -len(overlay.lines)):
        has_all = all(member.agrees(key, line) for key, line in overlay.lines.items())
        if overlay.lines and has_all and member.usable(overlay) == overlay.lines:
            member.add_layer(overlay)


def _new_overlays(members: Sequence[Member], names: LayerNames) -> Iterator[Spec]:
    while True:
        groups = candidate_groups(members)
        options = [(family, keys) for family in groups if len(keys := _identical_keys(family)) > 1]
        family, keys = max(options, key=lambda option: _lines_saved(*option), default=([], []))
        if not keys or _lines_saved(family, keys) < _MIN_LINES_SAVED:
            return
        lines = {key: with_common_comments([member.spec.lines[key] for member in family]) for key in keys}
        outside = [member for member in members if member not in family]
        candidates = [*names_from_settings(lines), *names_from_launches(family, outside), "shared"]
        overlay = Spec("overlay", names.choose(candidates), family[0].spec.at, lines=lines)
        for member in family:
            member.add_layer(overlay)
        yield overlay


def _lines_saved(family: Sequence[Member], keys: Sequence[Key]) -> int:
    return (len(family) - 1) * len(keys)


def _identical_keys(family: Sequence[Member]) -> list[Key]:
    """List the keys that all the launches set to the same value, and that an overlay can provide."""

    def pick(key: Key) -> Line | None:
        if key[0] == "targets" or key[1].endswith("+"):
            return None
        is_identical = all(member.remaining[key] == family[0].remaining[key] for member in family)
        return family[0].spec.lines[key] if is_identical else None

    return [key for key, _ in shared_lines(family, pick)]
