"""Read spec files from a git revision."""

from __future__ import annotations

import posixpath
from pathlib import Path

from launchspec.base.git import Checkout, Tree
from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import check_size, decode


class GitRevision:
    """A Source for the folder `root` at a git revision, with submodules at their pinned commits."""

    def __init__(self, root: str | Path, revision: str) -> None:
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
        return decode(name, entry.content())

    def folder_of(self, path: str) -> Path:
        return (self.root / path).parent
