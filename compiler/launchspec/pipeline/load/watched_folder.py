"""Detect changes to the files that a compile read, for `generate --watch`."""

from __future__ import annotations

import os

from launchspec.base.problems import SourceFile
from launchspec.base.source import Folder


class WatchedFolder(Folder):
    """A specs folder that detects a change to anything read from it, even one saved during the compile."""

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
