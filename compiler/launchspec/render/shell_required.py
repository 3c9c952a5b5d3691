"""Shell words that check their own variables, for files that have no block of checks."""

from __future__ import annotations

from launchspec.load.parts import Part, Parts, literal_text
from launchspec.render import shell


def checked_word(parts: Parts) -> str:
    """As `shell.word`, but a variable without a default ends the shell where it is unset."""
    if literal_text(parts) is not None:
        return shell.word(parts)
    return f'"{"".join(map(_part, parts))}"'


def _part(part: Part) -> str:
    if isinstance(part, str) or part.default is not None:
        return shell.interpolate((part,))
    return f"${{{part.name}{':' if part.or_empty else ''}?}}"
