"""Which settings each release hashes into the key of torch.compile's cache, as its own code showed."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Literal

from launchspec.catalog.store import History

# "may": it is not hashed itself, but can move something that is.
Effect = Literal["recompiles", "may"]
FILE = Path(__file__).with_name("compile_keys.json")


@cache
def history() -> History:
    """The file is laid out as a catalog, in which a setting's only fact is its `effect`."""
    return History(json.loads(FILE.read_bytes()))


@cache
def hashed(release: str, section: Literal["flags", "variables"]) -> dict[str, Effect]:
    """By name. A key inside a JSON flag is a dotted path, and the flag's own name stands for its presence."""
    return {name: facts["effect"] for name, facts in getattr(history().catalog(release), section).items()}
