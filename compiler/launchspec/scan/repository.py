"""Find what a start takes from the other files of its repository: a named file, and the pin of vLLM."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.source import read_file
from launchspec.scan.overlays import Overlays

_REQUIREMENTS = (
    *("requirements*.txt", "requirements/*.txt", "requirements.in", "pyproject.toml", "setup.py"),
    *("environment.y*ml", "uv.lock", "poetry.lock"),
)
_PIN = re.compile(
    r"""^[^#\n]*?(?<![\w./-])vllm(?:\[[\w, -]+\])? *== *(\d[\w.]*\w)|^name = "vllm"\nversion = "(\d[\w.]*)""",
    re.MULTILINE | re.IGNORECASE,
)
_REQUIRES_VLLM = re.compile(r"""^[ \t"'-]*vllm(?![\w-])""", re.MULTILINE | re.IGNORECASE)


def pins_in(text: str) -> set[str]:
    """Return the releases that a list of requirements or a lock file asks for."""
    return {exact or locked for exact, locked in _PIN.findall(text)} if "vllm" in text else set()


class Repository:
    """The linted files and those beside them. Each is read once, so that its positions compare equal."""

    def __init__(self, files: Sequence[str], tops: Sequence[str] = ()) -> None:
        """`tops` are the folders that were named. Without a git repository, no search goes above them."""
        self._files = files
        self._tops = {os.path.abspath(top) for top in tops}
        self._read: dict[str, SourceFile] = {}
        self.overlays = Overlays(files, self.readable)
        self._folders_above = cache(self._folders_from)
        self._pins = cache(self._pins_of)

    def read(self, path: str) -> SourceFile:
        if (key := os.path.abspath(path)) not in self._read:
            self._read[key] = read_file(os.path.normpath(path))
        return self._read[key]

    def forget(self, path: str) -> None:
        """Read a file anew, after it was changed."""
        self._read.pop(os.path.abspath(path), None)

    def readable(self, path: str) -> SourceFile | None:
        try:
            return self.read(path) if os.path.isfile(path) else None
        except SpecError:
            return None

    def find(self, near: str, written: str) -> SourceFile | None:
        """Find the file that the file `near` names, by a path that may start with a variable.

        An absolute path is one of the serving machine, so only a file of that name in the repository will do.
        """
        tail, folder = re.sub(r"^.*(?:[)}`]|\$\w+|%\w)/", "", written), os.path.dirname(near)
        if re.search(r"[$`*{]", tail):
            return None
        if tail.startswith(("/", "~")) or re.match(r"\$\{?HOME|%h", written):
            name = os.path.basename(tail)
            beside = os.path.join(folder, name)
            paths = [beside] if os.path.isfile(beside) else self._by_name.get(name, [])
            return self.readable(paths[0]) if len(paths) == 1 and paths[0] != near else None
        files = (self.readable(os.path.join(above, tail)) for above in self._folders_above(folder))
        return next(filter(None, files), None)

    def pin(self, near: str) -> str | None:
        """Return the release of the nearest requirements that have vLLM, if they name exactly one."""
        for folder in self._folders_above(os.path.dirname(near)):
            if (pins := self._pins(folder)) is not None:
                return min(pins) if len(pins) == 1 else None
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self._files:
            paths.setdefault(os.path.basename(path), []).append(path)
        return paths

    def _folders_from(self, folder: str) -> list[str]:
        folders, last_named = [], 0
        for above in _upwards(folder):
            folders.append(above)
            if os.path.lexists(os.path.join(above, ".git")):
                return folders
            last_named = len(folders) if os.path.abspath(above) in self._tops else last_named
        return folders[: max(1, last_named)]

    def _pins_of(self, folder: str) -> set[str] | None:
        paths = (
            os.path.join(folder, name) for one in _REQUIREMENTS for name in glob.glob(one, root_dir=folder)
        )
        texts = [file.text for file in map(self.readable, paths) if file]
        pins = {pin for text in texts for pin in pins_in(text)}
        return pins if pins or any(map(_REQUIRES_VLLM.search, texts)) else None


def _upwards(folder: str) -> Iterator[str]:
    folder = os.path.normpath(folder)
    for _ in range(os.path.abspath(folder).count(os.sep) + 1):
        yield folder
        folder = os.path.normpath(os.path.join(folder, ".."))
