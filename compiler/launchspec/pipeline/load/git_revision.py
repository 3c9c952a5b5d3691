"""Read spec files from a git revision."""

from __future__ import annotations

import posixpath
from functools import cached_property
from pathlib import Path

from launchspec.base.git import Checkout, Tree
from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import check_size, decode
from launchspec.pipeline.load.documents import is_yaml

_SMALL_BYTES = 2**16


class GitRevision:
    """A Source for the folder `root` at a git revision, with submodules at their pinned commits."""

    def __init__(self, root: str | Path, revision: str, other: GitRevision | None = None) -> None:
        """Files that the `other` revision has too are read only once."""
        self._other = other
        self.root = Path(root)
        self.name = f"{revision}:{root}"
        self.revision = revision
        checkout = Checkout.around(root)
        self._prefix = self.root.resolve().relative_to(checkout.top).as_posix()
        try:
            found = checkout.run("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except SpecError:
            raise Rule.GIT_FAILED.error(
                f'"{revision}" is not a git revision', hint="git log lists them"
            ) from None
        self.commit = found.decode().strip()
        self._tree = Tree.of_commit(checkout, self.commit)
        self._checkout = checkout

    def files(self, under: str = "") -> list[str]:
        found = self._tree.files(posixpath.join(self._prefix, under))
        return sorted(posixpath.join(under, path) for path in found)

    def read(self, path: str) -> SourceFile:
        from_top = posixpath.normpath(posixpath.join(self._prefix, path))
        name = f"{self.revision}:{from_top}"
        entry = self._tree.file(from_top)
        if entry is None:
            raise Rule.UNREADABLE_FILE.error(f"cannot read {name}: that revision has no such file")
        check_size(name, entry.size)
        return decode(name, self._small_files.get(entry.id) or entry.content())

    @cached_property
    def _small_files(self) -> dict[str, bytes]:
        """A git process for each spec would take longer than compiling it."""
        entries = (
            self._tree.file(posixpath.join(self._prefix, path)) for path in self.files() if is_yaml(path)
        )
        small = [entry.id for entry in entries if entry and entry.size < _SMALL_BYTES]
        known = self._other._small_files if self._other else {}
        return known | self._checkout.blobs([blob for blob in small if blob not in known])

    def folder_of(self, path: str) -> Path:
        return (self.root / path).parent
