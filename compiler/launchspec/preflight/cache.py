"""Cache environments, verdicts and the hub's answers: in the user's cache folder, and within one run."""

from __future__ import annotations

import hashlib
import json
import os
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, Generic, TypeVar

from launchspec.base.value_text import as_mapping
from launchspec.preflight.outcome import NoVerdictError

T = TypeVar("T")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "launchspec").absolute()


def digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


def read_json(path: Path) -> dict[str, Any]:
    """Read a cached JSON object. Return {} if it is missing or damaged, so that it is computed again."""
    try:
        return as_mapping(path.read_bytes())
    except OSError:
        return {}


class Once(Generic[T]):
    """Computes each key's value once, while other threads wait for it. A NoVerdictError is kept too."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._results: dict[Hashable, T | NoVerdictError] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                try:
                    self._results[key] = compute()
                except NoVerdictError as error:
                    self._results[key] = error
        if isinstance(result := self._results[key], NoVerdictError):
            raise result
        return result
