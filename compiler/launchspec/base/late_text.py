"""Text of which some parts are known only when a launch starts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    pass


class NestedDefault(NamedTuple):
    """A default that reads other variables, as in ${CACHE:-${HOME}/.cache}."""

    parts: Parts

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


class Variable(NamedTuple):
    """A switch, or a variable of the starting environment."""

    name: str
    default: str | NestedDefault | None = None  # None: being unset stops the start
    or_empty: bool = False  # an empty value counts as unset, as in ${X:-default}
    in_json: bool = False  # it stands inside a JSON string, so its value must need no escaping

    @property
    def default_text(self) -> str | None:
        """The value where neither this variable nor any that its default reads is set."""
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


def text_by_default(parts: Iterable[Part]) -> str:
    """Return the text with each variable at its default. One with no default counts as empty."""
    return "".join(part if isinstance(part, str) else part.default_text or "" for part in parts)


def default_of(parts: Iterable[Part]) -> str | NestedDefault:
    """The default that these parts make: plain text, unless one is a variable."""
    joined = join_parts(parts)
    text = literal_text(joined)
    return NestedDefault(joined) if text is None else text


def with_nested(variable: Variable) -> Iterator[Variable]:
    """The variable, and then each that its default reads."""
    yield variable
    for part in variable.default.parts if isinstance(variable.default, NestedDefault) else ():
        yield from with_nested(part) if isinstance(part, Variable) else ()


class Late(NamedTuple):
    """A scalar, anywhere in a value's data, that is known only at start."""

    parts: Parts
    number: bool = False  # JSON gets it without quotes
