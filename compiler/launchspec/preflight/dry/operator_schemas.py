"""Extract the schemas of vLLM's compiled operators, which its libraries contain as plain text."""

from __future__ import annotations

import mmap
import re
from pathlib import Path

_SCHEMA = re.compile(rb"[\w.]+\([\t\n -~]*\) *->[\t\n -~]+")
_MAX_SCHEMA_BYTES = 4096


def schemas_in(library: bytes | mmap.mmap) -> list[bytes]:
    """Return the C strings of a library that are operator schemas."""
    found = []
    arrow = library.find(b"->")
    while arrow >= 0:
        start = library.rfind(b"\0", max(0, arrow - _MAX_SCHEMA_BYTES), arrow) + 1
        end = library.find(b"\0", arrow, arrow + _MAX_SCHEMA_BYTES)
        if start and end > 0 and _SCHEMA.fullmatch(text := library[start:end].strip()):
            found.append(text)
        arrow = library.find(b"->", max(arrow + 2, end))
    return found


def only_schemas(library: bytes) -> bytes:
    """Shrink a library to a small file in which `schemas_in` finds the same schemas."""
    return b"\0".join([b"", *schemas_in(library), b""])


def read_schemas(path: Path) -> list[str]:
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as library:
        return [schema.decode() for schema in schemas_in(library)]
