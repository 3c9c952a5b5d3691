"""Text made of literal parts and of variables that are read only when a launch starts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class NestedDefault(NamedTuple):
    """A default that reads other variables, as in ${CACHE:-${HOME}/.cache}."""

    parts: Parts

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


class Variable(NamedTuple):
    """A switch, or a variable of the starting environment."""

    name: str
    default: str | NestedDefault | None = None  # None: the launch fails if it is unset
    or_empty: bool = False  # an empty value counts as unset, as in ${X:-default}
    in_json: bool = False  # it is inside a JSON string, so its value must need no escaping

    @property
    def default_text(self) -> str | None:
        """The value when neither this variable nor any variable in its default is set."""
        if isinstance(self.default, NestedDefault):
            return text_by_default(self.default.parts)
        return self.default

    def __str__(self) -> str:
        if self.default is None:
            return f"${{{self.name}{':?' if self.or_empty else ''}}}"
        return f"${{{self.name}{':' if self.or_empty else ''}-{self.default}}}"


Part = str | Variable
Parts = tuple[Part, ...]


def join_parts(parts: Iterable[Part]) -> Parts:
    """Join adjacent literals and drop empty ones."""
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
    """Return the text, or None if it contains a variable."""
    literals = [part for part in parts if isinstance(part, str)]
    return "".join(literals) if len(literals) == len(parts) else None


def text_by_default(parts: Iterable[Part]) -> str:
    """Return the text with each variable at its default. One with no default counts as empty."""
    return "".join(part if isinstance(part, str) else part.default_text or "" for part in parts)


def default_of(parts: Iterable[Part]) -> str | NestedDefault:
    """Return these parts as a Variable's default: a plain string, unless they contain a variable."""
    joined = join_parts(parts)
    text = literal_text(joined)
    return NestedDefault(joined) if text is None else text


def with_nested(variable: Variable) -> Iterator[Variable]:
    """Yield the variable, and then each variable in its default, at any depth."""
    yield variable
    for part in variable.default.parts if isinstance(variable.default, NestedDefault) else ():
        yield from with_nested(part) if isinstance(part, Variable) else ()


class Late(NamedTuple):
    """A scalar that contains variables. It can appear at any depth in a value's data."""

    parts: Parts
    number: bool = False  # it is written into JSON without quotes
