"""A spec on its way to a file: data as YAML will hold it, with comments and with where it came from."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from launchspec.diagnostics import Position
from launchspec.importing.draft import Key
from launchspec.load.reader import plain_scalar
from launchspec.load.tree import spell

SECTIONS = ("targets", "container", "switches", "defaults", "vars", "env", "serve")

_WIDTH = 110
_PLAIN = re.compile(r"(?:[\w/.]|--?\w)[\w/.@+=,:;()' -]*(?<![: ])", re.ASCII)
# Text to launchspec, but not to an editor that reads YAML 1.1.
_MISREAD = re.compile(r"(?i)y|n|yes|no|on|off|true|false|null|\.inf|\.nan|[\d_.:-]+|0[xob]\w+|[\d.]+e-?\d+")
_UNPRINTABLE = re.compile("[^\t\n -~\xa0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd\U00010000-\U0010ffff]")


class Line(NamedTuple):
    data: Any
    at: Position
    # Comments above it, each from its # on; "" is a blank line.
    above: tuple[str, ...] = ()
    beside: str = ""


# The data of a line of which only the comments remain here, since a base has its value.
IN_BASE: Any = type("InBase", (), {})()


@dataclass
class Spec:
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
    top = [*spec.header, f"kind: {spec.kind}", f"name: {_scalar(spec.name)}"]
    top += _entry("doc", spec.doc, "") if spec.doc else ()
    top += [f"base: {_scalar(spec.base)}"] if spec.base else []
    top += ["vllm: null  # It fails the checks for the project's release."] if spec.unchecked else []
    rows = [(row, spec.at) for row in top]
    for section in SECTIONS:
        lines = {key: line for (inside, key), line in spec.lines.items() if inside == section}
        kept = [line for line in lines.values() if line.data is not IN_BASE]
        if section == "targets" and kept and all(line.data == {} for line in kept):
            rows.append((f"targets: {flow(list(lines))}", spec.at))
            continue
        body = [(row, line.at) for key, line in lines.items() for row in _rows(key, line, "  " * bool(kept))]
        if kept:
            rows += [("", spec.at), (f"{section}:", kept[0].at), *body[body[0][0] == "" :]]
        elif body:
            rows += [("", spec.at), *body[body[0][0] == "" :]]
    rows += [(row, spec.at) for row in (["", *spec.footer] if spec.footer else ())]
    text = "".join(f"{_UNPRINTABLE.sub(' ', row).rstrip()}\n" for row, _ in rows)
    return text, [at for _, at in rows]


def _rows(key: str, line: Line, indent: str) -> list[str]:
    above = [comment and indent + comment for comment in line.above]
    if line.data is IN_BASE:
        remark = f" {line.beside.lstrip('# ')}" if line.beside else ""
        return [*above, f"{indent}# {key} is set in the base.{remark}"] if any(above) or remark else []
    first, *rest = _entry(key, line.data, indent)
    return [*above, f"{first}  {line.beside}".rstrip(), *rest]


def _entry(key: str, data: Any, indent: str) -> Iterator[str]:
    head, inline = f"{indent}{_scalar(key)}:", flow(data)
    if isinstance(data, str) and _suits_block(data):
        yield f"{head} |{'' if data.endswith(chr(10)) else '-'}"
        yield from (row and f"{indent}  {row}" for row in data.removesuffix("\n").split("\n"))
    elif not data or not isinstance(data, dict | list) or _is_short(data, len(head) + len(inline)):
        yield f"{head} {inline}"
    elif isinstance(data, dict):
        yield head
        for inner, item in data.items():
            yield from _entry(inner, item, f"{indent}  ")
    else:
        yield head
        for item in data:
            if isinstance(item, str) and _suits_block(item):
                first, *rest = _entry("x", item, f"{indent}  ")
                yield from (first.replace("x:", "-", 1), *rest)
            else:
                yield f"{indent}  - {flow(item)}"


def _is_short(data: Any, width: int) -> bool:
    if isinstance(data, dict) and "$expand" in data:
        return True
    return width < _WIDTH and not (isinstance(data, dict) and "doc" in data)


def _suits_block(text: str) -> bool:
    body = text.removesuffix("\n")
    return (
        "\n" in body
        and body == body.strip()
        and not re.search(r"[^\S\n](\n|\Z)", body)
        and not _UNPRINTABLE.search(body)
    )


def flow(data: Any, inside: bool = False) -> str:
    if isinstance(data, dict):
        return f"{{{', '.join(f'{_scalar(key, True)}: {flow(item, True)}' for key, item in data.items())}}}"
    if isinstance(data, list):
        return f"[{', '.join(flow(item, True) for item in data)}]"
    return _scalar(data, inside) if isinstance(data, str) else spell(data)


def _scalar(text: str, in_flow: bool = False) -> str:
    plain = _PLAIN.fullmatch(text) and ": " not in text and not (in_flow and "," in text)
    is_address = re.fullmatch(r"\d+(\.\d+){2,}", text)
    if text in ("$expand", "$literal") or (
        plain and plain_scalar(text) is text and (is_address or not _MISREAD.fullmatch(text))
    ):
        return text
    if re.search(r'["\\]', text) and text.isprintable() and not _UNPRINTABLE.search(text):
        return "'" + text.replace("'", "''") + "'"
    quoted = json.dumps(text, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted)
