"""The bases and overlays that a project has already, in the form of imported specs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from launchspec.importing.spec import SECTIONS, Line, Spec, _option_lines
from launchspec.load.documents import Document
from launchspec.load.tree import Map, map_leaves

# They change no value of a launch.
_HARMLESS = ("kind", "name", "doc", "base", "vllm", "gpu", "allow")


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
