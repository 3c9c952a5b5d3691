"""Unpack a launch's start cache into its cache folder. No failure here stops the start."""

from __future__ import annotations

import contextlib
import logging
import os
from typing import Any

from launchspec_runtime.cache_layout import START_VARIABLE, VARIABLE
from launchspec_runtime.startup import background

log = logging.getLogger("launchspec")


def _archive_and_folder() -> tuple[str, str] | None:
    path, cache = os.environ.get(START_VARIABLE), os.environ.get(VARIABLE)
    return (path, cache) if path and cache else None


def unpack_in_background() -> None:
    if _archive_and_folder():
        background.run_module(__name__)


def unpack_for(config: Any, quiet: bool = False) -> None:
    """Unpack, or wait for the subprocess that does, and log one line with the result for this worker."""
    from launchspec_runtime.startup import cache_archive

    if not (paths := _archive_and_folder()):
        return
    try:
        level, outcome = logging.INFO, "is in use"
        if mismatch := _mismatch(cache_archive.unpack(*paths), config):
            level, outcome = logging.WARNING, f"fits only in part: {mismatch}"
    except Exception as error:
        level, outcome = logging.WARNING, f"is skipped, since {error}"
    if not quiet:
        log.log(level, "launchspec: the start cache %s %s", paths[0], outcome)


def _mismatch(metadata: dict[str, Any], config: Any) -> str:
    """Describe how the cache differs from this start, or return "". A mismatch only causes recompiling."""
    from launchspec_runtime.startup import portable_cache, recorded

    if metadata.get("card") != (card := recorded.card()):
        return f"it was made on {metadata.get('card')}, and this is {card}"
    packed = metadata.get("key") or {}
    current = portable_cache.compile_key(config) if packed else {}
    changed = sorted(name for name in packed.keys() | current.keys() if packed.get(name) != current.get(name))
    return f"torch.compile runs again, since these changed: {', '.join(changed)}" if changed else ""


if __name__ == "__main__":
    from launchspec_runtime.startup import cache_archive

    # The worker tries again, and reports any failure.
    with contextlib.suppress(cache_archive.UnusableError, KeyboardInterrupt):
        cache_archive.unpack(os.environ[START_VARIABLE], os.environ[VARIABLE])
