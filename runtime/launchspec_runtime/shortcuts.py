"""The optimizations that shorten a start: their switches, and the log line that says which took effect."""

from __future__ import annotations

import atexit
import contextlib
import enum
import os
import tempfile
from pathlib import Path

# Names a file in which all the processes of one start list the shortcuts that they took.
_LIST_VARIABLE = "LAUNCHSPEC_SHORTCUTS_TAKEN"

_taken_here: set[str] = set()


class Shortcut(enum.Enum):
    """Each is on unless its variable is 0."""

    READ_AHEAD = "LAUNCHSPEC_READ_AHEAD"
    EARLY_IMPORTS = "LAUNCHSPEC_EARLY_IMPORTS"
    EARLY_WORKERS = "LAUNCHSPEC_EARLY_WORKERS"
    FEWER_COLLECTIONS = "LAUNCHSPEC_FEWER_COLLECTIONS"
    KEEP_SCANS = "LAUNCHSPEC_KEEP_SCANS"
    SKIP_INSPECTION = "LAUNCHSPEC_SKIP_INSPECTION"
    ENGINE_FIRST = "LAUNCHSPEC_ENGINE_FIRST"
    EARLY_TOKENIZER = "LAUNCHSPEC_EARLY_TOKENIZER"
    HEAD_START = "LAUNCHSPEC_HEAD_START"
    SLOWEST_FIRST = "LAUNCHSPEC_SLOWEST_FIRST"
    OVERLAP = "LAUNCHSPEC_OVERLAP"
    KEEP_TUNING = "LAUNCHSPEC_KEEP_TUNING"
    FEWER_PASSES = "LAUNCHSPEC_FEWER_PASSES"
    FEWER_GUESSES = "LAUNCHSPEC_FEWER_GUESSES"

    @property
    def is_on(self) -> bool:
        return os.environ.get(self.value, "").strip().lower() not in ("0", "false", "no", "off")

    def note_taken(self) -> None:
        if self.name in _taken_here:
            return
        _taken_here.add(self.name)
        # The file is not created here: it is gone after the start, and absent on another machine.
        with contextlib.suppress(KeyError, OSError):
            descriptor = os.open(os.environ[_LIST_VARIABLE], os.O_WRONLY | os.O_APPEND)
            with open(descriptor, "w", encoding="utf-8") as file:
                print(self.name, file=file)


def share_list() -> None:
    """Create the list of shortcuts taken, for this process and those that it starts."""
    descriptor, path = tempfile.mkstemp(prefix="launchspec-shortcuts-")
    os.close(descriptor)
    os.environ[_LIST_VARIABLE], owner = path, os.getpid()
    atexit.register(lambda: Path(path).unlink(missing_ok=True) if os.getpid() == owner else None)


def close_list() -> str:
    """Remove the list of shortcuts taken, and return their names."""
    taken = set(_taken_here)
    with contextlib.suppress(KeyError, OSError):
        path = Path(os.environ[_LIST_VARIABLE])
        taken.update(path.read_text(encoding="utf-8").split())
        path.unlink()
    return ", ".join(shortcut.name for shortcut in Shortcut if shortcut.name in taken) or "none"
