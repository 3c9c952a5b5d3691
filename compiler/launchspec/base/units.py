"""Parse sizes and durations as Docker and Compose write them."""

from __future__ import annotations

import re

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", re.ASCII | re.IGNORECASE).fullmatch
_DURATION = re.compile(r"(?=.)(?:(\d{1,6})h)?(?:(\d{1,6})m)?(?:(\d{1,6})s)?", re.ASCII).fullmatch


def split_size(text: str) -> tuple[str, str] | None:
    """Split a size such as 16gb into ("16", "G"). Return None if the text is not a size."""
    found = _SIZE(text)
    return (found[1], found[2].upper()) if found else None


def size_in_bytes(text: str) -> float | None:
    size = split_size(text)
    return float(size[0]) * 2.0 ** (10 * ("", *"KMGT").index(size[1])) if size else None


def duration_seconds(text: str) -> int | None:
    """Parse a duration such as 1m30s. Return None if the text is not a duration."""
    if not (found := _DURATION(text)):
        return None
    hours, minutes, seconds = map(int, found.groups("0"))
    return hours * 3600 + minutes * 60 + seconds
