"""Check names: that they are valid and distinct as file names on every file system, or that they exist."""

from __future__ import annotations

import re
from collections.abc import Iterable

from launchspec.base.problems import Position, Problem, suggest
from launchspec.base.rules import Rule

MAX_NAME_LENGTH = 160

_SAFE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._+-]*").fullmatch


def check_name(what: str, name: str, at: Position) -> None:
    if len(name) > MAX_NAME_LENGTH:
        raise Rule.BAD_NAME.error(
            f"a {what} name may have at most {MAX_NAME_LENGTH} characters", at, hint="shorten it"
        )
    if not _SAFE(name):
        raise Rule.BAD_NAME.error(
            f"{name!r} cannot be a {what} name",
            at,
            hint="use ASCII letters, digits and . _ + -, and start with a letter or digit",
        )


def unknown_name(what: str, name: str, at: Position, known: Iterable[str]) -> Problem:
    """Return the problem for a reference to something that does not exist, suggesting a `known` name."""
    return Rule.UNKNOWN_NAME.problem(f'unknown {what} "{name}"', at, hint=suggest(name, known))


class Names:
    """The names in use for one kind of thing."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._seen: dict[str, tuple[str, Position]] = {}

    def claim(self, name: str, at: Position, hint: str = "rename one of them") -> None:
        """Reserve a name. Raise a SpecError if it is invalid, or already in use in any letter case."""
        check_name(self._what, name, at)
        entry = name, at
        other, other_at = first = self._seen.setdefault(name.lower(), entry)
        if first is entry:
            return
        if other == name:
            message = f'the {self._what} name "{name}" is used twice'
        else:
            message = f'the {self._what} names "{other}" and "{name}" differ only in case'
        raise Rule.DUPLICATE_NAME.error(message, *dict.fromkeys((other_at, at)), hint=hint)
