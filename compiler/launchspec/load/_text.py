"""Bytes as text and back, in the encodings that editors save. Line ends are the caller's affair."""

from __future__ import annotations

import io
import json
from pathlib import Path
from typing import TextIO


def to_text(content: bytes, errors: str = "strict") -> str:
    """The text, without its byte order mark."""
    return content.decode(json.detect_encoding(content), errors)


def open_text(path: Path, errors: str = "strict") -> TextIO:
    """The file, opened to be read line by line. Reading raises UnicodeError where it is not text."""
    raw = path.open("rb")
    return io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), errors)


def to_bytes(text: str, like: bytes) -> bytes:
    """The text in the encoding of `like`, and with its byte order mark."""
    codec = json.detect_encoding(like)
    if codec not in ("utf-16", "utf-32"):
        return text.encode(codec)
    # These two would write in this machine's byte order.
    order = "be" if like.startswith("\ufeff".encode(f"{codec}-be")) else "le"
    return f"\ufeff{text}".encode(f"{codec}-{order}")
