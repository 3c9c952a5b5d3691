"""Plain data as YAML text that the spec reader reads back unchanged."""

from __future__ import annotations

import json
import re
from typing import Any

from launchspec.load.reader import plain_scalar

_PLAIN = re.compile(r"\w(?:[\w./+-]|:(?=\w))*", re.ASCII).fullmatch
# Text to the spec reader, but not to the YAML 1.1 and 1.2 readers of editors.
_MISREAD = re.compile(r"(?i)y|n|yes|no|on|off|true|false|null|0[xob]\w+|[\d_:+e-]+(\.[\d_+e-]*)?").fullmatch


class Inline(dict[str, Any]):
    """A mapping that stays on one line."""


def inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)}: {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN(value) and isinstance(plain_scalar(value), str) and not _MISREAD(value):
        return value
    # JSON's own escapes would split a character beyond U+FFFF into halves, which YAML refuses.
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)


def block(value: dict[str, Any] | list[Any]) -> list[str]:
    """The lines of a mapping or a list, with no indentation of their own."""
    lines = []
    if isinstance(value, list):
        for item in value:
            first, *rest = block(item) if _spreads(item) else [inline(item)]
            lines += [f"- {first}", *(f"  {line}" for line in rest)]
        return lines
    for key, item in value.items():
        if _spreads(item):
            lines += [f"{inline(key)}:", *(f"  {line}" for line in block(item))]
        else:
            lines.append(f"{inline(key)}: {inline(item)}")
    return lines


def _spreads(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict) for item in value)
    return isinstance(value, dict) and bool(value) and not isinstance(value, Inline)
