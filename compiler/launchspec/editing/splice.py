"""Change values in a spec's text by their paths, and leave every other byte alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from launchspec.editing._splicer import Splicer, child, missing_end
from launchspec.load._text import to_bytes, to_text

Path = Sequence[str | int]
Node = Any


class SpecText:
    """The text of a file, and the first line of the document in it that paths start from."""

    def __init__(self, text: str, line: int) -> None:
        self.text = text + missing_end(text)
        self._line = line

    def put(self, path: Path, value: Any) -> None:
        """Set a mapping's key, whether or not it is there."""
        with self._editing(path[:-1]) as (splicer, parent):
            if node := child(parent, path[-1]):
                splicer.replace(node, value)
            else:
                splicer.append(parent, {str(path[-1]): value})

    def extend(self, path: Path, items: list[Any]) -> None:
        with self._editing(path) as (splicer, parent):
            splicer.append(parent, items)

    def remove(self, path: Path) -> None:
        with self._editing(path[:-1]) as (splicer, parent):
            splicer.remove(parent, path[-1])

    @contextmanager
    def _editing(self, path: Path) -> Iterator[tuple[Splicer, Node]]:
        """A splicer, and the node at the path. The edits are made when the block ends."""
        splicer = Splicer(self.text)
        node = [root for root in splicer.documents() if root.start_mark.line < self._line][-1]
        for step in path:
            if (node := child(node, step)) is None:
                raise LookupError(step)
        yield splicer, node
        self.text = splicer.result()


def encode_like(original: bytes, text: str) -> bytes:
    """`text` with the byte order mark, the encoding and the line ends of the file that it replaces."""
    crlf = "\r\n" in to_text(original, "replace")
    return to_bytes(text.replace("\n", "\r\n") if crlf else text, like=original)
