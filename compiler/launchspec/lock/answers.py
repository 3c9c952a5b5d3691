"""What the hub or a registry says of one reference."""

from __future__ import annotations

from typing import NamedTuple

from launchspec.pipeline.resolve.lock.entries import Entry

SECONDS = 10  # for one request


class Answer(NamedTuple):
    entry: Entry
    files: dict[str, bytes]  # the copies to keep beside it
