"""Bytes as text and back: UTF-8, or what a byte order mark says. Line ends are the caller's affair."""

from __future__ import annotations

import io
import json
from pathlib import Path
from typing import TextIO


def _codec(content: bytes) -> str:
    # Shown NUL bytes, it would guess UTF-16, and read what `find -print0` prints as other text.
    return json.detect_encoding(content[:3].replace(b"\0", b" "))


def to_text(content: bytes, errors: str = "strict") -> str:
    """The text, without its byte order mark."""
    return content.decode(_codec(content), errors)


def open_text(path: Path, errors: str = "strict") -> TextIO:
    """The file, opened to be read line by line. Reading raises UnicodeError where it is not text."""
    raw = path.open("rb")
    return io.TextIOWrapper(raw, _codec(raw.peek(3)), errors)


def to_bytes(text: str, like: bytes) -> bytes:
    """The text in the encoding of `like`, and with its byte order mark."""
    # "utf-16" writes in the machine's byte order, whatever that of `like`.
    return f"\ufeff{text}".encode("utf-16-be") if like.startswith(b"\xfe\xff") else text.encode(_codec(like))
