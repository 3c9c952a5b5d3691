"""Compose's durations, for the targets that want seconds."""

from __future__ import annotations

import re

_DURATION = re.compile(r"(?=.)(?:(\d{1,6})h)?(?:(\d{1,6})m)?(?:(\d{1,6})s)?", re.ASCII).fullmatch


def duration_seconds(text: str) -> int | None:
    """The seconds in a text such as 1m30s, if it is one."""
    if not (found := _DURATION(text)):
        return None
    hours, minutes, seconds = map(int, found.groups("0"))
    return hours * 3600 + minutes * 60 + seconds
