"""Sizes as Docker and the makers of GPUs write them: in powers of 1024, however the unit is spelled."""

from __future__ import annotations

import re

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", re.ASCII | re.IGNORECASE).fullmatch


def split_size(text: str) -> tuple[str, str] | None:
    """The number, and the unit's first letter as a capital. None where the text is no size."""
    found = _SIZE(text)
    return (found[1], found[2].upper()) if found else None


def size_in_bytes(text: str) -> float | None:
    size = split_size(text)
    return float(size[0]) * 2.0 ** (10 * ("", *"KMGT").index(size[1])) if size else None
