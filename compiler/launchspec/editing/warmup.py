"""Writes recorded kernels into a warmup spec. It only adds lines, so what people wrote there stays."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from launchspec._rules import Rule
from launchspec.diagnostics import SourceFile
from launchspec.editing.layout import inline
from launchspec.editing.splice import encode_like
from launchspec.load.documents import Document
from launchspec.load.reader import read_documents
from launchspec.write.atomic import replace_file

WIDTH = 110

Parameters = Mapping[str, Any]
# A kernel, the cases that were seen, and further values to try.
Recorded = tuple[str, Sequence[Parameters], Parameters]

_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_POINTER = re.compile(r"\w+\*(?: [a-z]+)*", re.ASCII).fullmatch
_NEW = """\
# Written by `launchspec warmup record`. bf16* is a pointer aligned to 16 bytes, and "bf16* offset" one that
# is not. i32/16 is a multiple of 16, and i32 any other integer but 1. Constants stand as they are.
kind: warmup
name: {name}
groups:
"""


class SpecFile:
    """Refuses at once a file that it could not edit."""

    def __init__(self, path: Path, name: str, document: Document | None, replace: bool) -> None:
        self.path = path
        self._head, self._tail, self._indent = _NEW.format(name=_flow(name)), "", 2
        self._taken: set[str] = set()
        if document is None:
            if path.exists():
                raise Rule.FILE_IN_THE_WAY.error(
                    f'{path} exists and holds no table "{name}"', hint="choose another name"
                )
            return
        file, groups = document.data.file, document.data["groups"]
        if replace:
            if len(read_documents(file)) > 1 or any("adapter" in group for group in groups.values()):
                raise Rule.CANNOT_EDIT.error(
                    f"--replace would lose what was not recorded in {path}",
                    document.at,
                    hint="remove the old groups yourself, or record under another name",
                )
            return
        if groups.start.flow_style or groups.start.anchor:
            raise Rule.CANNOT_EDIT.error(
                "cannot add to groups in braces or with an anchor",
                document.data.key_at("groups"),
                hint="write one group after another on lines of their own",
            )
        line = document.data.key_at("groups").line
        self._head, self._tail = "\n".join(file.lines[:line]) + "\n", "\n" + "\n".join(file.lines[line:])
        self._indent = groups.start.start_mark.column
        self._taken = set(groups)

    def add(self, recorded: Iterable[Recorded]) -> None:
        blocks = ("".join(f"{line}\n" for line in self._group(*entry)) for entry in recorded)
        text = self._head + "\n".join(blocks) + self._tail
        read_documents(SourceFile(str(self.path), text))  # Raises, rather than leave a spec unreadable.
        replace_file(self.path, encode_like(self.path.read_bytes() if self.path.exists() else b"", text))

    def _group(self, kernel: str, cases: Sequence[Parameters], also: Parameters) -> Iterator[str]:
        base = kernel.partition(":")[2]
        numbered = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
        name = next(name for name in numbered if name not in self._taken)
        self._taken.add(name)
        shared, rows = factor(cases)
        inner = " " * (self._indent + 2)
        yield f"{' ' * self._indent}{_flow(name)}:"
        yield f"{inner}kernel: {_flow(kernel)}"
        if shared:
            yield from _wrapped(f"{inner}axes: ", shared)
        if rows:
            yield f"{inner}cases:"
            for row in rows:
                yield from _wrapped(f"{inner}  - ", row)
        if also:
            yield from _wrapped(f"{inner}also: ", also)


def factor(cases: Sequence[Parameters]) -> tuple[Parameters, list[Parameters]]:
    """The same cases as axes that all share, and as few entries as merging into lists gives."""
    rows = [{key: {json.dumps(value): value} for key, value in case.items()} for case in cases]
    for key in dict.fromkeys(key for case in cases for key in case):
        merged: dict[str, dict[str, dict[str, Any]]] = {}
        for row in rows:
            rest = repr([key in row, sorted((k, sorted(values)) for k, values in row.items() if k != key)])
            kept = merged.setdefault(rest, row)
            if key in row:
                kept[key] |= row[key]
        rows = list(merged.values())
    shared = [
        key
        for key, values in rows[0].items()
        if all(row.get(key, {}).keys() == values.keys() for row in rows)
    ]

    def written(row: dict[str, dict[str, Any]], in_shared: bool) -> Parameters:
        lists = {key: list(values.values()) for key, values in row.items() if (key in shared) == in_shared}
        return {key: values if len(values) > 1 else values[0] for key, values in lists.items()}

    return written(rows[0], True), [written(row, False) for row in rows] if len(rows) > 1 else []


def _wrapped(lead: str, mapping: Parameters) -> Iterator[str]:
    line = lead + "{"
    for number, (key, value) in enumerate(mapping.items()):
        item = f"{_flow(key)}: {_flow(value)}"
        if number and len(line) + len(item) + 3 > WIDTH:
            yield line + ","
            line = " " * (len(lead) + 1) + item
        else:
            line += ", " * bool(number) + item
    yield line + "}"


def _flow(value: Any) -> str:
    """Pointer types are a third of a recording, and need no quotes."""
    return _QUOTED.sub(lambda text: text[1] if _POINTER(text[1]) else text[0], inline(value))
