"""A spec on its way to a file: data as YAML will hold it, with comments and with where it came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from launchspec.diagnostics import Position
from launchspec.editing._writer import block, comment, indented, inline
from launchspec.importing.draft import Key

SECTIONS = ("targets", "container", "switches", "defaults", "vars", "env", "serve")

_WIDTH = 110


class Line(NamedTuple):
    """The value of one key, with its comments and its place in the input."""

    data: Any
    at: Position
    # Comments above it, each from its # on; "" is a blank line.
    above: tuple[str, ...] = ()
    beside: str = ""


# The data of a line of which only the comments remain here, since a base has its value.
IN_BASE: Any = type("InBase", (), {})()


@dataclass
class Spec:
    """One document to write. Its lines are keyed by section and name."""

    kind: str
    name: str
    at: Position
    header: list[str] = field(default_factory=list)
    doc: str = ""
    base: str = ""
    unchecked: bool = False
    lines: dict[Key, Line] = field(default_factory=dict)
    footer: list[str] = field(default_factory=list)
    # Sections whose order shows in the output.
    ordered: frozenset[str] = frozenset()


def write_spec(spec: Spec) -> tuple[str, list[Position]]:
    """The text, and for each of its lines the place in the input that it comes from."""
    optional = {key: text for key, text in (("doc", spec.doc), ("base", spec.base)) if text}
    top = [*map(comment, spec.header), *block({"kind": spec.kind, "name": spec.name, **optional}, _spreads)]
    if spec.unchecked:
        top += _rows("vllm", Line(None, spec.at, beside="# It fails the checks for the project's release."))
    rows = [(row, spec.at) for row in top]
    for section in SECTIONS:
        rows += _section(spec, section)
    if spec.footer:
        rows += [(comment(row), spec.at) for row in ("", *spec.footer)]
    return "".join(f"{row}\n" for row, _ in rows), [at for _, at in rows]


def flow(data: Any, inside: bool = False) -> str:
    """The data on one line. It suits any place, so `inside` changes nothing."""
    return inline(data)


def _section(spec: Spec, section: str) -> list[tuple[str, Position]]:
    lines = {key: line for (inside, key), line in spec.lines.items() if inside == section}
    kept = [line for line in lines.values() if line.data is not IN_BASE]
    if section == "targets" and kept and all(line.data == {} for line in kept):
        return [(row, spec.at) for row in block({section: list(lines)})]
    indent = 2 if kept else 0
    body = [(row, line.at) for key, line in lines.items() for row in _rows(key, line, indent)]
    if not body:
        return []
    heading = [(f"{section}:", kept[0].at)] if kept else []
    return [("", spec.at), *heading, *body[body[0][0] == "" :]]


def _rows(key: str, line: Line, indent: int = 0) -> list[str]:
    """One key and its value, with their comments."""
    above = list(map(comment, line.above))
    if line.data is IN_BASE:
        remark = comment(f"# {key} is set in the base. {line.beside.lstrip('# ')}")
        return indented([*above, remark], indent) if any(above) or line.beside else []
    first, *rest = block({key: line.data}, lambda data, column: _spreads(data, indent + column))
    return indented([*above, first + comment(f"  {line.beside}"), *rest], indent)


def _spreads(data: Any, column: int) -> bool:
    """Whether a value may have lines of its own: any text, and what is too long or has a `doc`."""
    if not isinstance(data, dict | list):
        return True
    if isinstance(data, dict) and data.keys() & {"$expand", "doc"}:
        return "$expand" not in data
    # Writing a large value only to measure it, at each of its levels, would be slow.
    return len(repr(data)) > 4 * _WIDTH or column + len(inline(data)) > _WIDTH
