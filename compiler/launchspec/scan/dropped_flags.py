"""Mark a script's starts as incomplete where a flag may reach them in a way that was not followed."""

from __future__ import annotations

import re

from launchspec.catalog.typos import every_name, is_typo
from launchspec.scan.model import Search
from launchspec.shell.traced import GAP, Traced

# A comment, or a flag that is no pattern of a `case`.
_FLAG = re.compile(r"(?<!\S)#.*|(?<![\w-])--(?P<name>[a-z][\w-]*+)(?![|*]|=\*|\)\s.*;;|\)$)", re.MULTILINE)
# Programs such as curl and docker have these too.
_COMMON = frozenset(("config", "device", "help", "host", "model", "port", "seed"))


def mark_incomplete(search: Search, script: Traced, first: int) -> None:
    """Check the starts from the index `first` on, which are the script's."""
    starts = search.starts[first:]
    open_ones = [
        index
        for index, start in enumerate(starts, first)
        if not (start.partial or start.conditional) and any(GAP in word.text for word in start.words)
    ]
    if not open_ones:
        return
    arrived = {word.start for start in starts for word in start.words}
    for found in _FLAG.finditer(script.text):
        name, offset = (found["name"] or "").replace("_", "-"), script[found.start() : found.end()].start
        if not name or name in _COMMON or offset in arrived or search.is_prose(offset):
            continue
        if name in every_name() or is_typo(name):
            for index in open_ones:
                search.starts[index] = search.starts[index]._replace(partial=True)
            return
