"""The options of a preflight run, apart from its runner, which is slow to import."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class PreflightOptions(NamedTuple):
    """The options of a preflight run."""

    python: str | None = None
    trust_remote_code: bool = False
    timeout: int = 120  # seconds, for one dry start
    jobs: int | None = None
    refresh: bool = False
    progress: Callable[[str], None] = print
    exact_release: bool = False  # with --python of another release, the verdict is unknown
    tries_all_parsers: bool = False
