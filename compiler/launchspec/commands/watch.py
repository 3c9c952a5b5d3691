"""`generate --watch`: generate on each save. It polls, which needs no dependency and works anywhere."""

from __future__ import annotations

import gc
import os
import sys
import time
from collections.abc import Callable

from launchspec.commands.reporting import print_problems
from launchspec.diagnostics import SourceFile, SpecError
from launchspec.load.source import Folder, Source

POLL_SECONDS = 0.2


class _WatchedFolder(Folder):
    """A specs folder that knows when what was read has changed, also by a save during the run."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._listings: dict[str, list[str]] = {}
        self._stamps: dict[str, object] = {}

    def files(self, under: str = "") -> list[str]:
        self._listings[under] = super().files(under)
        return self._listings[under]

    def read(self, path: str) -> SourceFile:
        self._stamps[path] = self._stamp(path)
        return super().read(path)

    def _stamp(self, path: str) -> object:
        try:
            status = os.stat(os.path.join(self.name, path))
        except (OSError, ValueError):
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    def has_changed(self) -> bool:
        try:
            relisted = any(Folder.files(self, under) != files for under, files in self._listings.items())
        except OSError:
            return True
        return relisted or any(self._stamp(path) != stamp for path, stamp in self._stamps.items())


def watch(specs: str, generate: Callable[[Source], int]) -> int:
    """Call `generate` now and after each change to what it read, until interrupted."""
    while True:
        folder = _WatchedFolder(specs)
        try:
            generate(folder)
        except SpecError as error:
            print_problems(error.problems)
        gc.collect()
        print(f"watching {specs}; Ctrl-C stops", file=sys.stderr, flush=True)
        while not folder.has_changed():
            time.sleep(POLL_SECONDS)
