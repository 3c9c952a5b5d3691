"""Change values in a spec's text and leave every other byte alone.

Loading and dumping would re-indent the file, and put an appended entry below the comment that belongs to
whatever follows it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import yaml

from launchspec.editing.layout import block, inline
from launchspec.load._text import to_bytes, to_text

Path = Sequence[str | int]
Node = Any

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class SpecText:
    """The text of a file, and the first line of the document in it that paths start from."""

    def __init__(self, text: str, line: int) -> None:
        self.text = text if text.endswith("\n") else text + "\n"
        self._line = line

    def put(self, path: Path, value: Any) -> None:
        """Set a mapping's key, whether or not it is there."""
        parent = self._find(path[:-1])
        node = _child(parent, path[-1])
        if node is None:
            self._add(parent, {str(path[-1]): value})
        else:
            self._splice(self._offset(node.start_mark), self._end(node), inline(value))

    def extend(self, path: Path, items: list[Any]) -> None:
        self._add(self._find(path), items)

    def remove(self, path: Path) -> None:
        parent = self._find(path[:-1])
        node = _child(parent, path[-1])
        members = _members(parent)
        index = next(number for number, (_, last) in enumerate(members) if last is node)
        start, end = self._offset(members[index][0].start_mark), self._end(node)
        if not parent.flow_style:
            start, end = self.text.rfind("\n", 0, start) + 1, self.text.index("\n", end) + 1
            empty = "[]" if isinstance(parent, yaml.SequenceNode) else "{}"
            self._splice(
                start, end, "" if members[1:] else f"{' ' * (parent.start_mark.column + 2)}{empty}\n"
            )
        elif index + 1 < len(members):
            self._splice(start, self._offset(members[index + 1][0].start_mark), "")
        else:
            self._splice(self._end(members[index - 1][1]) if index else start, end, "")

    def _add(self, parent: Node, value: dict[str, Any] | list[Any]) -> None:
        members = _members(parent)
        if parent.flow_style:
            end = self._end(members[-1][1]) if members else self._end(parent) - 1
            self._splice(end, end, (", " if members else "") + inline(value)[1:-1])
            return
        # The parent's own mark may be on its anchor, so the indentation is read from a member's line.
        start = self._offset(members[-1][0].start_mark)
        lead = self.text[self.text.rfind("\n", 0, start) + 1 : start]
        column = len(lead) if isinstance(value, dict) else lead.rfind("-")
        end = self.text.index("\n", self._end(parent) - 1) + 1
        self._splice(end, end, "".join(f"{' ' * column}{line}\n" for line in block(value)))

    def _find(self, path: Path) -> Node:
        # The parser counts these as line ends too.
        self._starts = [0, *(match.end() for match in re.finditer("[\n\r\x85\u2028\u2029]", self.text))]
        documents = yaml.compose_all(self.text, _Loader)
        node = [root for root in documents if root.start_mark.line < self._line][-1]
        for step in path:
            if (node := _child(node, step)) is None:
                raise LookupError(step)
        return node

    def _offset(self, mark: Any) -> int:
        return int(self._starts[mark.line] + mark.column)

    def _end(self, node: Node) -> int:
        """Where the last value ends. A block's own end mark lies beyond the comments that follow it."""
        while not isinstance(node, yaml.ScalarNode) and not node.flow_style:
            node = _members(node)[-1][1]
        return self._offset(node.end_mark)

    def _splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]


def encode_like(original: bytes, text: str) -> bytes:
    """`text` with the byte order mark, the encoding and the line ends of the file that it replaces."""
    crlf = "\r\n" in to_text(original, "replace")
    return to_bytes(text.replace("\n", "\r\n") if crlf else text, like=original)


def _members(node: Node) -> list[tuple[Node, Node]]:
    """The first and the last node of each item or pair."""
    return node.value if isinstance(node, yaml.MappingNode) else [(item, item) for item in node.value]


def _child(node: Node, step: str | int) -> Node:
    if isinstance(step, int):
        return node.value[step]
    return next((value for key, value in node.value if key.value == step), None)
