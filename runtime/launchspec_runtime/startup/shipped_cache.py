"""Brings a launch's start cache into its cache folder. Nothing here stops a start."""

from __future__ import annotations

import contextlib
import logging
import os
import subprocess
import sys
import threading
from typing import Any

from launchspec_runtime.cache_layout import START_VARIABLE, VARIABLE

log = logging.getLogger("launchspec")


def _places() -> tuple[str, str] | None:
    path, cache = os.environ.get(START_VARIABLE), os.environ.get(VARIABLE)
    return (path, cache) if path and cache else None


def unpack_meanwhile() -> None:
    """Unpacks while the server imports. A thread would spend its time waiting for the interpreter's lock."""
    if _places():
        helper = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.DEVNULL)
        threading.Thread(target=helper.wait, daemon=True).start()


def unpack_for(config: Any, quiet: bool = False) -> None:
    """Unpacks or waits for the helper, and says in one line what this worker gets."""
    from launchspec_runtime.startup import cache_archive

    if not (places := _places()):
        return
    try:
        misfit = _misfit(cache_archive.unpack(*places), config)
        level, outcome = (
            (logging.WARNING, f"fits only in part: {misfit}") if misfit else (logging.INFO, "is in use")
        )
    except Exception as error:
        level, outcome = logging.WARNING, f"is passed over, since {error}"
    if not quiet:
        log.log(level, "launchspec: the start cache %s %s", places[0], outcome)


def _misfit(note: dict[str, Any], config: Any) -> str:
    """Every cache is keyed by what it depends on, so what does not fit is only compiled again."""
    from launchspec_runtime.startup import portable_cache, recorded

    if note.get("card") != (card := recorded.card()):
        return f"it was made on {note.get('card')}, and this is {card}"
    then = note.get("key") or {}
    now = portable_cache.compile_key(config) if then else {}
    changed = sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name))
    return f"torch.compile runs again, since these changed: {', '.join(changed)}" if changed else ""


def _main() -> None:
    from launchspec_runtime.startup import cache_archive

    # The worker tries again, and reports.
    with contextlib.suppress(cache_archive.UnfitError, KeyboardInterrupt):
        cache_archive.unpack(os.environ[START_VARIABLE], os.environ[VARIABLE])


if __name__ == "__main__":
    _main()
