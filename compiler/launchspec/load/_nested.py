"""A variable's default that reads other variables, as in ${CACHE:-${HOME}/.cache}."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from launchspec.load.parts import Part, Parts, Variable, join_parts, literal_text


class NestedDefault(str):
    """A default of several parts. As text, it is what they give where none of their variables is set."""

    parts: Parts

    def __new__(cls, parts: Parts) -> NestedDefault:
        default = super().__new__(cls, "".join(p if isinstance(p, str) else p.default or "" for p in parts))
        default.parts = parts
        return default

    def __getnewargs__(self) -> tuple[Parts]:  # type: ignore[override]
        return (self.parts,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NestedDefault) and self.parts == other.parts

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.parts)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"NestedDefault({self.parts!r})"

    def __format__(self, spec: str) -> str:
        """The default as a spec has it, for messages."""
        return format("".join(map(str, self.parts)), spec)


def default_of(parts: Iterable[Part]) -> str:
    """The default that these parts make: plain text, unless one is a variable."""
    joined = join_parts(parts)
    text = literal_text(joined)
    return NestedDefault(joined) if text is None else text


def with_nested(variable: Variable) -> Iterator[Variable]:
    """The variable, and then each that its default reads."""
    yield variable
    for part in variable.default.parts if isinstance(variable.default, NestedDefault) else ():
        yield from with_nested(part) if isinstance(part, Variable) else ()
