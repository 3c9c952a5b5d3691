"""Read spec files from a folder. Paths are POSIX strings, relative to the specs folder."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from launchspec.base.encoding import to_text
from launchspec.base.problems import SourceFile, did_you_mean
from launchspec.base.rules import Rule
from launchspec.base.secrets import remember_in

MAX_FILE_BYTES = 16 * 2**20


class Source(Protocol):
    """A specs folder, on disk or elsewhere."""

    @property
    def name(self) -> str:
        """The specs folder, as messages show it."""

    def files(self, under: str = "") -> list[str]:
        """List the files below a folder, sorted, skipping hidden files. A missing folder has none."""

    def read(self, path: str) -> SourceFile:
        """Read a file, or raise a SpecError."""

    def folder_of(self, path: str) -> Path:
        """Return the folder on disk in which this spec file's `$command` runs."""


def decode(name: str, content: bytes) -> SourceFile:
    """Decode a file and normalize its line endings to LF. Raise a SpecError if it is not text."""
    check_size(name, len(content))
    try:
        text = to_text(content)
    except UnicodeDecodeError as error:
        readable = SourceFile(name, to_text(error.object, "replace"))
        at = readable.at_offset(len(to_text(error.object[: error.start], "replace")))
        raise Rule.UNREADABLE_FILE.error(f"{name} is not UTF-8 text", at, hint="save it as UTF-8") from None
    file = SourceFile(name, with_lf(text))
    if "\0" in text:
        at = file.at_offset(file.text.index("\0"))
        raise Rule.UNREADABLE_FILE.error(
            f"{name} holds a NUL byte, so it is not text", at, hint="save it as UTF-8"
        )
    remember_in(file.text)
    return file


def with_lf(text: str) -> str:
    """Turn CRLF into LF, and CR too in a text that has no LF."""
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Rule.PAST_LIMIT.error(
            f"{name} is larger than {MAX_FILE_BYTES >> 20} MiB", hint="split it, or check the path"
        )


def read_file(path: str | Path, name: str | None = None) -> SourceFile:
    name = name or str(path)
    try:
        status = os.stat(path)
        # A pipe or a device might never end.
        if not stat.S_ISREG(status.st_mode):
            raise Rule.UNREADABLE_FILE.error(f"cannot read {name}: it is not a regular file")
        check_size(name, status.st_size)
        with open(path, "rb", buffering=0) as stream:
            return decode(name, stream.read())
    except OSError as error:
        folder, base = os.path.split(path)
        missing = isinstance(error, FileNotFoundError) and os.path.isdir(folder or ".")
        hint = did_you_mean(base, set(os.listdir(folder or ".")) - {base}) if missing else ""
        raise Rule.UNREADABLE_FILE.error(f"cannot read {name}: {error.strerror}", hint=hint) from None
    except ValueError:
        raise Rule.UNREADABLE_FILE.error(f"cannot read {name!r}: that is not a valid path") from None


class Folder:
    """Specs on disk."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.name = str(root)

    def files(self, under: str = "") -> list[str]:
        top = os.path.join(self.name, under)
        if not os.path.isdir(top):
            return []
        return sorted(self._walk(top, f"{under}/" if under else "", frozenset()))

    def _walk(self, folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in ancestors:
            return
        for entry in list(os.scandir(folder)):
            if entry.name.startswith("."):
                continue
            if entry.is_dir():
                yield from self._walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            else:
                yield prefix + entry.name

    def read(self, path: str) -> SourceFile:
        full = os.path.join(self.name, path)
        return read_file(full, os.path.normpath(full))

    def folder_of(self, path: str) -> Path:
        return (self.root / path).parent
