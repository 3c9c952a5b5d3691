"""Specs as a git revision holds them."""

from __future__ import annotations

import os
import posixpath
import subprocess
from pathlib import Path

from launchspec._rules import Rule
from launchspec.diagnostics import SourceFile, SpecError
from launchspec.load.source import check_size, decode

_LINK_MODE = "120000"
_MAX_LINKS = 40


def git(folder: str | Path, *arguments: str) -> bytes:
    """The output of a git command, or a SpecError with git's own words."""
    try:
        done = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True, check=False)
    except OSError as error:
        raise Rule.MISSING_DEPENDENCY.error(f"cannot run git: {error.strerror}", hint="install git") from None
    if done.returncode:
        raise Rule.GIT_FAILED.error(
            f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout


class GitRevision:
    """The folder `root` of a checkout, as it stood at `revision`."""

    def __init__(self, root: str | Path, revision: str) -> None:
        self.root = Path(root)
        self.name = f"{revision}:{root}"
        self.revision = revision
        absolute = self.root.resolve()
        inside = next(folder for folder in (absolute, *absolute.parents) if folder.is_dir())
        self._top = Path(os.fsdecode(git(inside, "rev-parse", "--show-toplevel")).rstrip("\n"))
        self._prefix = absolute.relative_to(self._top).as_posix()
        try:
            found = git(self._top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except SpecError:
            raise Rule.GIT_FAILED.error(
                f'"{revision}" is no git revision', hint="git log lists them"
            ) from None
        self.commit = found.decode().strip()
        self._blobs: dict[str, tuple[str, str, int]] = {}
        for row in os.fsdecode(git(self._top, "ls-tree", "-rlz", self.commit)).split("\0")[:-1]:
            details, path = row.split("\t", 1)
            mode, kind, blob, size = details.split()
            if kind == "blob":
                self._blobs[path] = mode, blob, int(size)

    def _locate(self, path: str) -> str:
        """The path from the top of the repository, with links followed."""
        located = posixpath.normpath(posixpath.join(self._prefix, path))
        for _ in range(_MAX_LINKS):
            parts = located.split("/")
            heads = ("/".join(parts[:count]) for count in range(1, len(parts) + 1))
            link = next((head for head in heads if self._blobs.get(head, ("",))[0] == _LINK_MODE), None)
            if link is None:
                return located
            target = os.fsdecode(git(self._top, "cat-file", "blob", self._blobs[link][1]))
            located = posixpath.normpath(
                posixpath.join(posixpath.dirname(link), target) + located[len(link) :]
            )
        raise Rule.UNREADABLE_FILE.error(f"cannot read {path} at {self.revision}: its links form a loop")

    def _is_folder(self, located: str) -> bool:
        return located == "." or any(path.startswith(f"{located}/") for path in self._blobs)

    def files(self, under: str = "") -> list[str]:
        return sorted(self._walk(under, frozenset()))

    def _walk(self, under: str, above: frozenset[str]) -> list[str]:
        folder = self._locate(under)
        if folder in above:
            return []
        start = "" if folder == "." else f"{folder}/"
        found = []
        for path, (mode, _, _) in self._blobs.items():
            if path.startswith(start) and "/." not in f"/{path[len(start) :]}":
                relative = posixpath.join(under, path[len(start) :])
                if mode == _LINK_MODE and self._is_folder(self._locate(relative)):
                    found += self._walk(relative, above | {folder})
                else:
                    found.append(relative)
        return found

    def read(self, path: str) -> SourceFile:
        name = f"{self.revision}:{posixpath.normpath(posixpath.join(self._prefix, path))}"
        entry = self._blobs.get(self._locate(path))
        if entry is None:
            raise Rule.UNREADABLE_FILE.error(f"cannot read {name}: that revision has no such file")
        check_size(name, entry[2])
        return decode(name, git(self._top, "cat-file", "blob", entry[1]))

    def folder_of(self, path: str) -> Path:
        return (self.root / path).parent
