"""Counts and shortened lists, as messages word them."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    """The number with its noun, as in "1 file" and "2 launches"."""
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def first_few(texts: Sequence[str], limit: int, separator: str = ", ") -> str:
    """The first `limit` texts, and how many more there are."""
    return separator.join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")
