"""The names and files in a bundle, and the size limits for writing and reading one."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.sections.cache import START_FOLDER

MANIFEST = "manifest.json"
SUMS = "SHA256SUMS"
SIGNATURE = "SHA256SUMS.sig"
LAUNCHES = "launches.json"
RUNTIME = "runtime"

MAX_FILE_BYTES = 64 * 2**20
MAX_BYTES = 256 * 2**20
MAX_ENTRIES = 100_000
MAX_CACHE_BYTES = 16 * 2**30  # in addition to MAX_BYTES

_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\\]|(^|/)(\.{0,2}|\.git)(/|\Z)", re.IGNORECASE).search


class File(NamedTuple):
    """One file of a bundle. A start cache's files may be large, so they are never held in memory."""

    content: bytes
    executable: bool = False
    checksum: str | None = None  # set only if `content` is not held in memory
    path: Path | None = None  # where such a file is on disk

    @classmethod
    def on_disk(cls, path: Path) -> File:
        """Describe a file by its checksum and its path, without holding its content."""
        with open(path, "rb") as stream:
            checksum = hashlib.file_digest(stream, "sha256").hexdigest()
        return cls(b"", bool(path.stat().st_mode & 0o100), checksum, path)

    @property
    def digest(self) -> str:
        return self.checksum or sha256(self.content)


Files = dict[str, File]  # by POSIX path from the bundle's root


def is_safe_path(path: str) -> bool:
    """Check that the path stays inside the bundle on any system, and fits on a line of SHA256SUMS."""
    return len(path) <= 1024 and not _UNSAFE(path)


def is_cached(path: str) -> bool:
    """Check whether the path is in the bundle's cache folder."""
    return path.startswith(f"{START_FOLDER}/")


def check_cache_size(name: str, size: int) -> None:
    if size > MAX_CACHE_BYTES:
        raise Rule.PAST_LIMIT.error(f"{name} has more than {MAX_CACHE_BYTES >> 30} GiB of cache")


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def printable(text: str) -> str:
    """Escape the text if it has control characters, so that a bundle cannot control the terminal."""
    return text if text.isprintable() else ascii(text)


class SizeBudget:
    """A running check of a bundle's size limits. An entry counts by its stated size, before it is read."""

    def __init__(self, bundle: str) -> None:
        self._bundle = bundle
        self._bytes = self._cache_bytes = self._entries = 0

    def spend(self, path: str, size: int, in_cache: bool = False) -> None:
        if in_cache:
            self._cache_bytes += size
            check_cache_size(self._bundle, self._cache_bytes)
            size = 0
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
