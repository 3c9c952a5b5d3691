"""Decode and encode text as UTF-8, or as its byte order mark says. Line endings are left unchanged."""

from __future__ import annotations

import io
import json
from pathlib import Path
from typing import TextIO


def _codec(content: bytes) -> str:
    # NUL bytes are masked: json would take them for UTF-16, and garble the output of `find -print0`.
    return json.detect_encoding(content[:3].replace(b"\0", b" "))


def to_text(content: bytes, errors: str = "strict") -> str:
    """Decode the bytes, dropping a byte order mark."""
    return content.decode(_codec(content), errors)


def open_text(path: Path, errors: str = "strict") -> TextIO:
    """Open a file to read line by line. Reading raises UnicodeError if it is not text."""
    raw = path.open("rb")
    return io.TextIOWrapper(raw, _codec(raw.peek(3)), errors)


def to_bytes(text: str, like: bytes) -> bytes:
    """Encode the text with the encoding and byte order mark of `like`."""
    # "utf-16" writes in the machine's byte order, whatever that of `like`.
    return f"\ufeff{text}".encode("utf-16-be") if like.startswith(b"\xfe\xff") else text.encode(_codec(like))
