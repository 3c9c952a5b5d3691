"""Quote text for systemd's unit files."""

from __future__ import annotations

import re

from launchspec.base.problems import Position
from launchspec.base.rules import Rule

_BARE = re.compile(r"[A-Za-z0-9_@+=:,./-]+").fullmatch
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), 127)} | str.maketrans(
    {"\n": "\\n", "\t": "\\t", "\\": "\\\\", "%": "%%"}
)
# systemd skips a line that holds one of Unicode's noncharacters, with only a warning.
_NONCHARACTER = re.compile(
    "[\ufdd0-\ufdef"
    + "".join(chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF))
    + "]"
).search


def escape(text: str, mark: str, at: Position) -> str:
    """Escape literal text for use between two of the quote character `mark`."""
    if found := _NONCHARACTER(text):
        raise Rule.TARGET_CANNOT_HOLD.error(
            f"systemd refuses the character U+{ord(found[0]):04X}", at, hint="remove it"
        )
    return text.translate(_ESCAPES).replace(mark, f"\\{mark}")


def quote(text: str, at: Position) -> str:
    """Quote one word of `Environment=`, where `$` has no special meaning."""
    if _BARE(text):
        return text
    mark = "'" if '"' in text and "'" not in text else '"'
    return f"{mark}{escape(text, mark, at)}{mark}"


def argument(text: str, at: Position) -> str:
    """Quote one word of a command line."""
    return quote(text.replace("$", "$$"), at)
