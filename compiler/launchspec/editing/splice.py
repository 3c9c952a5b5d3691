"""Change values in a spec's text by their paths, and leave every other byte alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from launchspec.editing._batches import Batches
from launchspec.load._text import to_bytes, to_text

Path = Sequence[str | int]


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
