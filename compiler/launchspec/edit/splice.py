"""Edit a spec's text in place, leaving every other character unchanged."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import yaml

from launchspec.base.encoding import to_bytes, to_text
from launchspec.edit.yaml_writer import block, indented, inline, nested

Node = Any
# Start, end, new text.
Splice = tuple[int, int, str]

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
# The parser counts all of these.
_LINE_END = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_COMMA = re.compile(r"\s*,\s*")
Steps = tuple[str | int, ...]
Path = Sequence[str | int]


class NotEditable(Exception):
    """An edit that cannot be made as the spec is written. Its text says why."""


def pairs(node: Node) -> list[tuple[Node, Node]]:
    """The keys and values of a mapping. Any other node has none."""
    return node.value if isinstance(node, yaml.MappingNode) else []


def child(node: Node, step: str | int) -> Node:
    """The item of that number, or the value of that key, or None."""
    if isinstance(step, int):
        return node.value[step]
    return next((value for key, value in pairs(node) if key.value == step), None)


def _first_end(text: str) -> str:
    """The line end that new lines get: that of the text's first line."""
    first = re.search("\r\n?|\n", text)
    return first[0] if first else "\n"


def missing_end(text: str) -> str:
    """The line end that the text's last line lacks, or nothing."""
    return "" if text.endswith(("\n", "\r")) else _first_end(text)


class Splicer:
    """A text with its line ends as saved, and edits to it that do not overlap."""

    def __init__(self, text: str) -> None:
        self._newline = _first_end(text)
        # Lines are moved whole, so the last one needs an end meanwhile.
        self._added = missing_end(text)
        self._text = text + self._added
        self._starts = [0, *(match.end() for match in _LINE_END.finditer(self._text))]
        # A set, since aliases lead to one node twice.
        self._splices: set[Splice] = set()

    def documents(self) -> list[Node]:
        try:
            return list(yaml.compose_all(self._text, _Loader))
        except yaml.YAMLError:
            raise NotEditable("its value cannot be moved as it is written") from None

    def result(self) -> str:
        """The text with the edits made."""
        pieces: list[str] = []
        done = 0
        for start, end, new in sorted(self._splices):
            pieces += self._text[done:start], new
            done = max(done, end)
        return "".join([*pieces, self._text[done:]]).removesuffix(self._added)

    def replace(self, node: Node, value: Any) -> None:
        self._splices.add((self._start(node), self._end(node), inline(value)))

    def respell(self, scalar: Node, text: str) -> None:
        """Change a scalar's text, and keep its quotes and its anchor."""
        end = self._end(scalar) - bool(scalar.style)
        start = end - len(scalar.value)
        if self._text[start:end] != scalar.value:
            raise NotEditable("it is written with escapes or over several lines")
        self._splices.add((start, end, text))

    def append(self, parent: Node, members: dict[str, Any] | list[Any]) -> None:
        """Add pairs to the end of a mapping, or items to that of a list."""
        self._append(parent, inline(members)[1:-1], block(members))

    def prepend(self, key: Node, mapping: Node, lines: list[str]) -> None:
        """Add lines to the start of a key's block mapping, above the comments of its first pair."""
        self._insert_lines(key.start_mark.line + 1, lines, mapping.start_mark.column)

    def remove(self, parent: Node, step: str | int) -> None:
        """Take out the item of that number, or the pair of that key."""
        index = step if isinstance(step, int) else [key.value for key, _ in pairs(parent)].index(step)
        first, last = _member(parent, index)
        start, end = self._start(first), self._end(last)
        if not parent.flow_style:
            self._cut(parent, self._starts[first.start_mark.line], self._starts[_line_after(last)])
        elif comma := _COMMA.match(self._text, end):
            self._cut(parent, start, comma.end())
        else:
            comma = (
                _COMMA.fullmatch(self._text, self._end(_member(parent, index - 1)[1]), start)
                if index
                else None
            )
            self._cut(parent, comma.start() if comma else start, end)

    def move(self, parent: Node, key: Node, name: str, target: Node, under: str = "") -> None:
        """Move a pair of one line, with its comments, to the mapping `target` and give it a new name.

        With `under`, it goes into a new mapping of that name, which follows `parent` in `target`.
        """
        value = child(parent, key.value)
        entry = f"{inline(name)}: {self._text[self._start(value) : self._end(value)]}"
        lines = [entry]
        if parent.flow_style:
            self.remove(parent, key.value)
        else:
            above, beside = self._cut_pair(parent, key, value, leave_comments=target.flow_style)
            lines = [*above, entry + beside]
        if under:
            self._append(target, f"{inline(under)}: {{{entry}}}", nested(under, lines), after=parent)
        else:
            self._append(target, entry, lines)

    def _cut_pair(self, parent: Node, key: Node, value: Node, leave_comments: bool) -> tuple[list[str], str]:
        """Cut a pair from a block. Returns the comments that go with it: above it, and beside it."""
        first = last = key.start_mark.line
        beside = self._text[self._end(value) : self._starts[last + 1]].rstrip()
        if leave_comments and beside:
            self._cut(parent, self._start(key), self._text.index("#", self._end(value)))
            return [], ""
        while not leave_comments and self._line(first - 1).startswith(" " * key.start_mark.column + "#"):
            first -= 1
        self._cut(parent, self._starts[first], self._starts[last + 1])
        return [self._line(number).strip() for number in range(first, last)], beside

    def _cut(self, parent: Node, start: int, end: int) -> None:
        self._splices.add((start, end, ""))
        if not parent.flow_style and len(parent.value) == 1:
            # A key with nothing below it would be null, which removes what other layers set.
            marks = [token.end_mark for token in yaml.scan(self._text, _Loader)]
            key_end = max((offset for offset in map(self._offset, marks) if offset < start), default=start)
            self._splices.add((key_end, key_end, " {}" if pairs(parent) else " []"))

    def _append(self, parent: Node, entry: str, lines: list[str], after: Node = None) -> None:
        """Add `entry` to what is in braces or brackets, or `lines` to a block."""
        if parent.flow_style:
            end = self._end(_member(parent, -1)[1]) if parent.value else self._end(parent) - 1
            self._splices.add((end, end, f", {entry}" if parent.value else entry))
            return
        # The parent's own mark may be on its anchor, so the indentation is read from a member's line.
        mark = _member(parent, -1)[0].start_mark
        column = mark.column if pairs(parent) else self._line(mark.line).rfind("-", 0, mark.column)
        self._insert_lines(_line_after(after or parent), lines, column)

    def _insert_lines(self, number: int, lines: list[str], column: int) -> None:
        start = self._starts[number]
        self._splices.add((start, start, "".join(line + self._newline for line in indented(lines, column))))

    def _line(self, number: int) -> str:
        return self._text[self._starts[number] : self._starts[number + 1]]

    def _offset(self, mark: Any) -> int:
        return int(self._starts[mark.line] + mark.column)

    def _start(self, node: Node) -> int:
        return self._offset(node.start_mark)

    def _end(self, node: Node) -> int:
        return self._offset(_end_mark(node))


def _member(node: Node, index: int) -> tuple[Node, Node]:
    """The first and the last node of an item or a pair."""
    return pairs(node)[index] if pairs(node) else (node.value[index],) * 2


def _end_mark(node: Node) -> Any:
    """Where the last value ends. A block's own end mark lies beyond the comments that follow it."""
    while not isinstance(node, yaml.ScalarNode) and not node.flow_style:
        node = _member(node, -1)[1]
    return node.end_mark


def _line_after(node: Node) -> int:
    mark = _end_mark(node)
    return int(mark.line + bool(mark.column))


class Batches:
    """The text of a file, and the first line of the document in it that paths start from."""

    def __init__(self, text: str, line: int) -> None:
        self.text = text + missing_end(text)
        self._line = line

    def put_all(self, values: Mapping[Steps, Any]) -> None:
        """Set keys of mappings, whether or not they are there. No mapping may lie inside another of them."""
        if not values:
            return
        splicer, find = self._read()
        added: dict[Node, dict[str, Any]] = {}
        for path, value in values.items():
            parent = find(path[:-1])
            if node := child(parent, path[-1]):
                splicer.replace(node, value)
            else:
                added.setdefault(parent, {})[str(path[-1])] = value
        for parent, members in added.items():
            splicer.append(parent, members)
        self.text = splicer.result()

    def extend_all(self, items: Mapping[Steps, list[Any]]) -> None:
        """Add items to the ends of lists."""
        if not items:
            return
        splicer, find = self._read()
        for path, new in items.items():
            splicer.append(find(path), new)
        self.text = splicer.result()

    def remove_all(self, paths: Sequence[Steps]) -> None:
        """Take out items and pairs, by their paths before any goes. None may lie inside another."""
        if not paths:
            return
        splicer, find = self._read()
        steps: dict[Steps, list[str | int]] = {}
        for path in paths:
            steps.setdefault(path[:-1], []).append(path[-1])
        later: list[Steps] = []
        for parent, gone in steps.items():
            node = find(parent)
            # The last member takes the comma before it, and the only one leaves brackets. So it goes alone.
            last = len(node.value) - 1 if isinstance(gone[0], int) else node.value[-1][0].value
            if len(gone) > 1 and last in gone:
                later.append((*parent, last - len(gone) + 1 if isinstance(last, int) else last))
                gone.remove(last)
            for step in gone:
                splicer.remove(node, step)
        self.text = splicer.result()
        self.remove_all(later)

    def _read(self) -> tuple[Splicer, Callable[[Steps], Node]]:
        """A splicer, and a function that gives the node at a path."""
        splicer = Splicer(self.text)
        root = [root for root in splicer.documents() if root.start_mark.line < self._line][-1]

        def find(path: Steps) -> Node:
            node = root
            for step in path:
                if (node := child(node, step)) is None:
                    raise LookupError(step)
            return node

        return splicer, find


class SpecText(Batches):
    """A spec's text, edited one value at a time."""

    def put(self, path: Path, value: Any) -> None:
        """Set a mapping's key, whether or not it is there."""
        self.put_all({tuple(path): value})

    def extend(self, path: Path, items: list[Any]) -> None:
        self.extend_all({tuple(path): items})

    def remove(self, path: Path) -> None:
        self.remove_all([tuple(path)])


def encode_like(original: bytes, text: str) -> bytes:
    """`text` with the byte order mark, the encoding and the line ends of the file that it replaces."""
    crlf = "\r\n" in to_text(original, "replace")
    return to_bytes(text.replace("\n", "\r\n") if crlf else text, like=original)
