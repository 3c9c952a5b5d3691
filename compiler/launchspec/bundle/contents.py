"""The files of a bundle, and the limits that hold for writing and reading one alike."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from launchspec.base.rules import Rule

MANIFEST = "manifest.json"
SUMS = "SHA256SUMS"
SIGNATURE = "SHA256SUMS.sig"
MEANING = "launches.json"
RUNTIME = "runtime"

MAX_FILE_BYTES = 64 * 2**20
MAX_BYTES = 256 * 2**20
MAX_ENTRIES = 100_000

_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\\]|(^|/)(\.{0,2}|\.git)(/|\Z)", re.IGNORECASE).search


class File(NamedTuple):
    """One file of a bundle. A start cache's files may be large, so their content is never held."""

    content: bytes
    executable: bool = False
    checksum: str | None = None  # set where `content` is not held
    path: Path | None = None  # where such a file is on disk

    @classmethod
    def on_disk(cls, path: Path) -> File:
        """Describe a file by its checksum and its path, without holding its content."""
        with open(path, "rb") as stream:
            checksum = hashlib.file_digest(stream, "sha256").hexdigest()
        return cls(b"", bool(path.stat().st_mode & 0o100), checksum, path)

    @property
    def digest(self) -> str:
        return self.checksum or hashlib.sha256(self.content).hexdigest()


Files = dict[str, File]  # by POSIX path from the bundle's top


def is_safe(path: str) -> bool:
    """Whether it names one place below the top, on any system, and fits on a line of SHA256SUMS."""
    return len(path) <= 1024 and not _UNSAFE(path)


def printable(text: str) -> str:
    """The text, escaped where need be: what a bundle holds must not get to steer a terminal."""
    return text if text.isprintable() else ascii(text)


class Budget:
    """What is left of a bundle's limits. Entries count by their stated size, before they are read."""

    def __init__(self, bundle: str) -> None:
        self._bundle = bundle
        self._bytes = self._entries = 0

    def spend(self, path: str, size: int) -> None:
        self._bytes += size
        self._entries += 1
        if size > MAX_FILE_BYTES:
            excess = f"{printable(path)} is larger than {MAX_FILE_BYTES >> 20} MiB"
        elif self._bytes > MAX_BYTES:
            excess = f"it holds more than {MAX_BYTES >> 20} MiB"
        elif self._entries > MAX_ENTRIES:
            excess = f"it holds more than {MAX_ENTRIES:,} files and folders"
        else:
            return
        raise Rule.PAST_LIMIT.error(f"{self._bundle} is too large for a bundle: {excess}")
