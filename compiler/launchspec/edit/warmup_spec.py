"""Writes recorded kernels into a warmup spec. It only adds lines, so what people wrote there stays."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from launchspec.base.encoding import to_bytes, to_text
from launchspec.base.files import replace_file
from launchspec.base.rules import Rule
from launchspec.base.source import decode
from launchspec.base.yaml_reader import read_documents
from launchspec.base.yaml_tree import Event
from launchspec.edit.splice import Splicer, encode_like
from launchspec.edit.yaml_writer import Inline, block, inline, nested
from launchspec.pipeline.load.documents import Document

WIDTH = 110

Parameters = Mapping[str, Any]
# A kernel, the cases that were seen, and further values to try.
Recorded = tuple[str, Sequence[Parameters], Parameters]

_NONE: Parameters = MappingProxyType({})
# A line is broken before a key, so room is left for one more pair.
_WRAP_AFTER = WIDTH - 24
_HEADER = """\
# Written by `launchspec warmup record`. bf16* is a pointer aligned to 16 bytes, and "bf16* offset" one that
# is not. i32/16 is a multiple of 16, and i32 any other integer but 1. Constants stand as they are.
"""


class SpecFile:
    """The file that a recording goes into. One that could not be edited is refused at once."""

    def __init__(self, path: Path, name: str, document: Document | None, replace: bool) -> None:
        self.path = path
        self._name = name
        self._saved = path.read_bytes() if document else b""
        # Where the key `groups` and its value start, if there are groups to keep.
        self._groups: tuple[Event, Event] | None = None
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
        self._groups = document.data.events["groups"]
        self._taken = set(groups)

    def add(
        self, recorded: Iterable[Recorded], facts: Parameters = _NONE, seconds: Parameters = _NONE
    ) -> None:
        """Write a group for each recorded kernel, above the groups that are kept.

        `facts` of the start go only into a new table. `seconds` has the compile times of slow kernels.
        """
        if self._groups:
            splicer = Splicer(to_text(self._saved))
            splicer.prepend(*self._groups, _lines(recorded, self._taken, seconds))
            content = to_bytes(splicer.result(), like=self._saved)
        else:
            content = encode_like(self._saved, self.alone(recorded, facts, seconds))
        read_documents(decode(str(self.path), content))  # Raises, rather than leave a spec unreadable.
        replace_file(self.path, content)

    def alone(
        self, recorded: Iterable[Recorded], facts: Parameters = _NONE, seconds: Parameters = _NONE
    ) -> str:
        """The text of a spec that holds only the recording."""
        head = {"kind": "warmup", "name": self._name} | ({"recorded": dict(facts)} if facts else {})
        lines = [*block(head, _spreads), *nested("groups", _lines(recorded, set(), seconds))]
        return _HEADER + "\n".join(lines)


def _spreads(value: Any, column: int) -> bool:
    return isinstance(value, dict | list) and column + len(inline(value)) > WIDTH


def _lines(recorded: Iterable[Recorded], taken: set[str], seconds: Parameters) -> list[str]:
    return [line for entry in recorded for line in (*_group(*entry, taken, seconds.get(entry[0], 0)), "")]


def _group(
    kernel: str, cases: Sequence[Parameters], also: Parameters, taken: set[str], seconds: int
) -> list[str]:
    base = kernel.partition(":")[2]
    numbered = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
    name = next(name for name in numbered if name not in taken)
    taken.add(name)
    shared, rows = factor(cases)
    fields = {
        "kernel": kernel,
        "seconds": seconds,
        "axes": Inline(shared),
        "cases": list(map(Inline, rows)),
        "also": Inline(also),
    }
    return block({name: {key: value for key, value in fields.items() if value}}, wrap_after=_WRAP_AFTER)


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
