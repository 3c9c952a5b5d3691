"""Write recorded kernels into a warmup spec. Lines are only added, so hand-written content stays."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from launchspec.base.encoding import to_bytes, to_text
from launchspec.base.files import replace_file
from launchspec.base.rules import Rule
from launchspec.base.source import decode
from launchspec.base.yaml_reader import read_documents
from launchspec.base.yaml_tree import Event
from launchspec.edit.splice import SpecText
from launchspec.edit.yaml_writer import Inline, block, inline, nested
from launchspec.pipeline.load.documents import Document

_WIDTH = 110

Parameters = Mapping[str, Any]
# A kernel, the cases that were seen, and further values to try.
Recorded = tuple[str, Sequence[Parameters], Parameters]

# A line is broken before a key, so room is left for one more pair.
_WRAP_AFTER = _WIDTH - 24
_HEADER = """\
# Written by `launchspec warmup record`. bf16* is a pointer aligned to 16 bytes, and "bf16* offset" one that
# is not. i32/16 is a multiple of 16, and i32 any other integer but 1. Constants stand as they are.
"""


class SpecFile:
    """The file that a recording goes into. The constructor raises if the file cannot be edited."""

    def __init__(self, path: Path, name: str, document: Document | None, replace: bool) -> None:
        self.path = path
        self._name = name
        self._saved = path.read_bytes() if document else b""
        # The parser's events for the key `groups` and for its value, if there are groups to keep.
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
                    f"--replace would lose the parts of {path} that were not recorded",
                    document.at,
                    hint="remove the old groups yourself, or record under another name",
                )
            return
        if groups.start.flow_style or groups.start.anchor:
            raise Rule.CANNOT_EDIT.error(
                "cannot add to groups in braces or with an anchor",
                document.data.key_at("groups"),
                hint="write each group on lines of its own, with no anchor on groups",
            )
        self._groups = document.data.events["groups"]
        self._taken = set(groups)

    def add(self, recorded: Iterable[Recorded], facts: Parameters, seconds: Parameters) -> None:
        """Write a group for each recorded kernel, above the groups that are kept.

        `facts` describe the recorded start, and only a new table gets them. `seconds` has the compile times
        of slow kernels.
        """
        if self._groups:
            spec = SpecText(to_text(self._saved))
            spec.prepend(*self._groups, _group_lines(recorded, self._taken, seconds))
            content = to_bytes(spec.apply(), like=self._saved)
        else:
            content = self.encode(self.as_new_spec(recorded, facts, seconds))
        read_documents(decode(str(self.path), content))  # Raises, so that no unreadable spec is written.
        replace_file(self.path, content)

    def as_new_spec(self, recorded: Iterable[Recorded], facts: Parameters, seconds: Parameters) -> str:
        """Return the text of a new spec that has only the recording."""
        head = {"kind": "warmup", "name": self._name} | ({"recorded": dict(facts)} if facts else {})
        lines = [*block(head, _spreads), *nested("groups", _group_lines(recorded, set(), seconds))]
        return _HEADER + "\n".join(lines)

    def encode(self, text: str) -> bytes:
        """Encode the text with the byte order mark, the encoding and the line ends of the saved file."""
        crlf = "\r\n" in to_text(self._saved, "replace")
        return to_bytes(text.replace("\n", "\r\n") if crlf else text, like=self._saved)


def _spreads(value: Any, column: int) -> bool:
    return isinstance(value, dict | list) and column + len(inline(value)) > _WIDTH


def _group_lines(recorded: Iterable[Recorded], taken: set[str], seconds: Parameters) -> list[str]:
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
    """Compress the cases into the axes that all share, and entries in which values are merged into lists."""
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
