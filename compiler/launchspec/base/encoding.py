"""Bytes as text and back: UTF-8, or what a byte order mark says. Line ends are the caller's affair."""

from __future__ import annotations

import io
import json
import re
from pathlib import Path
from typing import TextIO

from launchspec.base.problems import SourceFile
from launchspec.base.rules import Rule

# Prompts for coding models teach blocks of SEARCH and REPLACE, with the same marks as git's.
_MARKER = re.compile(r"^(?:(<{7,}|>{7,}) (?!SEARCH|REPLACE)[^<>\r\n]*|(={7,}))\r?$", re.M)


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


def refuse_conflict_markers(file: SourceFile) -> None:
    """Raise a SpecError at the first marker that git left in the file.

    One such line alone may be honest, as the `=======` under a heading is. Two of one size, in git's order,
    are a conflict, and so is the `<<<<<<< HEAD` that half an edit leaves.
    """
    if "<<<<<<< " not in file.text and ">>>>>>> " not in file.text:
        return
    first: dict[str, re.Match[str]] = {}
    for line in _MARKER.finditer(file.text):
        marks = line[1] or line[2]
        first.setdefault(marks, line)
        earlier = (sign * len(marks) for sign in "<=" if sign < marks[0])
        start = next((first[sign] for sign in earlier if sign in first), None)
        if start or line[0].rstrip() == "<<<<<<< HEAD":
            raise Rule.MERGE_CONFLICT.error(
                f"{file.name} holds an unresolved merge conflict",
                file.at_offset((start or line).start(), len(marks)),
                hint="keep the lines that you want, and remove those of <<<<<<<, ======= and >>>>>>>",
            )
