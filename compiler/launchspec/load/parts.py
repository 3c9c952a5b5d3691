"""Text of which some parts are known only when a launch starts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class Variable(NamedTuple):
    """A switch, or a variable of the starting environment."""

    name: str
    default: str | None = None  # None: being unset stops the start
    or_empty: bool = False  # an empty value counts as unset, as in ${X:-default}
    in_json: bool = False  # it stands inside a JSON string, so its value must need no escaping

    def __str__(self) -> str:
        if self.default is None:
            return f"${{{self.name}{':?' if self.or_empty else ''}}}"
        return f"${{{self.name}{':' if self.or_empty else ''}-{self.default}}}"


Part = str | Variable
Parts = tuple[Part, ...]


def join_parts(parts: Iterable[Part]) -> Parts:
    """The same text, with neighbouring literals joined and empty ones dropped."""
    joined: list[Part] = []
    pending: list[str] = []
    for part in parts:
        if isinstance(part, str):
            pending.append(part)
        else:
            joined += "".join(pending), part
            pending = []
    return tuple(filter(None, [*joined, "".join(pending)]))


def literal_text(parts: Parts) -> str | None:
    """The text, if all of it is known now."""
    literals = [part for part in parts if isinstance(part, str)]
    return "".join(literals) if len(literals) == len(parts) else None
