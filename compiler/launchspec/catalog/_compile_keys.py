"""Which settings each release hashes into the key of torch.compile's cache, as its own code showed."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Literal

from launchspec.catalog.store import release_order

# "may": it is not hashed itself, but can move something that is.
Effect = Literal["recompiles", "may"]


@cache
def hashed(release: str, section: Literal["flags", "variables"]) -> dict[str, Effect]:
    """By name. A key inside a JSON flag is a dotted path, and the flag's own name stands for its presence."""
    rows, here = (
        json.loads(Path(__file__).with_name("compile_keys.json").read_bytes()),
        release_order(release),
    )
    return {
        name: effect
        for name, first, last, effect in rows[section]
        if release_order(first) <= here <= release_order(last)
    }
