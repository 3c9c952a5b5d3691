"""The user's cache folder, which holds environments, verdicts and the hub's answers."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "launchspec").absolute()


def digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


def read_json(path: Path) -> dict[str, Any] | None:
    """Read a cached JSON object. Return None if it is missing or damaged, so that it is computed again."""
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return data if isinstance(data, dict) else None
