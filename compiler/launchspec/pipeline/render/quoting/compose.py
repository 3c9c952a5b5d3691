"""Quote text for Docker Compose, which expands `$` in its YAML and in its env files."""

from __future__ import annotations

import re
from typing import Any

from launchspec.base.late_text import Late, NestedDefault, Part, Parts, literal_text, text_by_default
from launchspec.base.problems import Position
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Real

_BARE = re.compile(r"[A-Za-z0-9_@%+=:,./-]*").fullmatch
_IN_DOUBLE_QUOTES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


def interpolate(parts: Parts, at: Position) -> str:
    """Format the parts as text that Compose expands back into them."""
    return "".join([_part(part, at) for part in parts])


def _part(part: Part, at: Position) -> str:
    if isinstance(part, str):
        return part.replace("$", "$$")
    colon = ":" if part.or_empty else ""
    if part.default is None:
        # A plain ${X} would only warn, and give the empty text.
        return f"${{{part.name}{colon}?}}"
    text = text_by_default([part])
    if "{" in text or "\n" in text:
        raise Rule.TARGET_CANNOT_HOLD.error(
            f"Compose cannot read a brace or a line break in the default of {part.name}",
            at,
            hint="make it a switch, or leave the default out",
        )
    default = part.default.parts if isinstance(part.default, NestedDefault) else (part.default,)
    return f"${{{part.name}{colon}-{interpolate(default, at)}}}"


def interpolate_data(data: Any, at: Position) -> Any:
    """Escape the values in nested data for Compose. Keys stay as they are: Compose never expands them."""
    if isinstance(data, dict):
        return {key: interpolate_data(item, at) for key, item in data.items()}
    if isinstance(data, list):
        return [interpolate_data(item, at) for item in data]
    if isinstance(data, Late):
        return interpolate(data.parts, at)
    # Compose would turn the label 1.10 into 1.1, and it accepts text wherever it accepts a number.
    if isinstance(data, Real) and data.text != repr(float(data)):
        return data.text
    return _part(data, at) if isinstance(data, str) else data


def env_value(parts: Parts, at: Position) -> str:
    """Format the text that follows `NAME=` in an env file."""
    text = literal_text(parts)
    if text is not None and _BARE(text):
        return text
    # Between single quotes, Compose still lets a backslash escape the quote.
    if text is not None and text.isprintable() and "'" not in text and "\\" not in text:
        return f"'{text}'"
    return f'"{interpolate(parts, at).translate(_IN_DOUBLE_QUOTES)}"'
