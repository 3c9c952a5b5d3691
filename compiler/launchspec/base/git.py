"""Run git, and read the files of a commit or the index, following symlinks and submodules."""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule

_LINK, _SUBMODULE = "120000", "160000"
_MAX_LINKS = 40


def git(
    folder: str | Path,
    *arguments: str,
    stdin: bytes | None = None,
    variables: Mapping[str, str] | None = None,
) -> bytes:
    """Run git with extra environment variables and return its output. Raise a SpecError if it fails."""
    env = dict(os.environ)
    # git sets these for a hook, relative to the top of the checkout. They would be wrong in another folder.
    env.pop("GIT_INDEX_FILE", None)
    if env.keys() >= {"GIT_DIR", "GIT_WORK_TREE"}:
        env |= {name: os.path.abspath(env[name]) for name in ("GIT_DIR", "GIT_WORK_TREE")}
    elif "GIT_INDEX_FILE" in os.environ:
        env.pop("GIT_DIR", None)
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            capture_output=True,
            check=False,
            env={**env, **(variables or {})},
            input=stdin,
        )
    except OSError as error:
        raise Rule.MISSING_DEPENDENCY.error(f"cannot run git: {error.strerror}", hint="install git") from None
    if done.returncode:
        raise Rule.GIT_FAILED.error(
            f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout


def git_answer(folder: str | Path, *arguments: str) -> str | None:
    """Return git's output as text, or None if git fails or prints nothing."""
    try:
        return os.fsdecode(git(folder, *arguments)).rstrip("\n") or None
    except SpecError:
        return None


class Checkout(NamedTuple):
    """A repository, or one of its submodules."""

    top: Path  # the working tree of the outermost repository
    git_dir: Path  # its own .git folder
    path: str = ""  # a submodule's path, relative to `top`

    @classmethod
    def around(cls, path: str | Path) -> Checkout:
        """Find the repository that contains this path. The path need not exist."""
        absolute = Path(os.path.realpath(path))
        inside = next(folder for folder in (absolute, *absolute.parents) if folder.is_dir())
        top, git_dir = (git(inside, "rev-parse", what) for what in ("--show-toplevel", "--absolute-git-dir"))
        return cls(Path(os.fsdecode(top[:-1])), Path(os.fsdecode(git_dir[:-1])))

    def run(self, *arguments: str, **variables: str) -> bytes:
        return git(self.top, *arguments, variables=self._place | variables)

    def blobs(self, ids: Sequence[str]) -> dict[str, bytes]:
        """Read many files with one git process. One that the clone lacks is left out."""
        asked = "".join(f"{blob}\n" for blob in ids).encode()
        stream = io.BytesIO(git(self.top, "cat-file", "--batch", stdin=asked, variables=self._place))
        heads = (stream.readline().split() for _ in ids)
        return {head[0].decode(): stream.read(int(head[2]) + 1)[:-1] for head in heads if len(head) == 3}

    @property
    def _place(self) -> dict[str, str]:
        # Run from the top: a submodule's working tree may be gone while its objects are still readable.
        return {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.top)}

    def rows(self, *arguments: str, **variables: str) -> list[str]:
        """Run a command that was given -z, and split its output."""
        return os.fsdecode(self.run(*arguments, **variables)).split("\0")[:-1]


class TreeEntry(NamedTuple):
    """A file, a link or a submodule."""

    mode: str
    id: str
    size: int  # 0 for the index, which does not record it
    checkout: Checkout

    def content(self) -> bytes:
        return self.checkout.run("cat-file", "blob", self.id)


class Tree:
    """A repository's files by path. A submodule is loaded, at its pinned commit, when a path enters it."""

    def __init__(self, entries: dict[str, TreeEntry]) -> None:
        self._entries = entries
        self._link_targets: dict[str, str] = {}

    @classmethod
    def of_commit(cls, checkout: Checkout, commit: str) -> Tree:
        entries = {}
        for row in checkout.rows("ls-tree", "-rlz", commit):
            details, path = row.split("\t", 1)
            mode, _, blob, size = details.split()
            entry = TreeEntry(mode, blob, int(size) if size.isdigit() else 0, checkout)
            entries[f"{checkout.path}/{path}" if checkout.path else path] = entry
        return cls(entries)

    @classmethod
    def of_index(cls, checkout: Checkout) -> Tree:
        """Return the files of the next commit. In a hook, that is the commit being made."""
        # `git commit -a` and `git commit FILE` make an index of their own, in the .git folder.
        given = os.environ.get("GIT_INDEX_FILE")
        index = Path(os.path.realpath(checkout.top / given)) if given else checkout.git_dir / "index"
        variables = {"GIT_INDEX_FILE": str(index)} if index.parent == checkout.git_dir else {}
        # `git add -N` lists a file in the index, but a commit leaves it out.
        intent_to_add = set(checkout.rows("diff-files", "-z", "--name-only", "--diff-filter=A", **variables))
        entries = {}
        for row in checkout.rows("ls-files", "-sz", **variables):
            details, path = row.split("\t", 1)
            mode, blob, _ = details.split()
            if path not in intent_to_add:
                entries[path] = TreeEntry(mode, blob, 0, checkout)
        return cls(entries)

    def submodules(self) -> list[str]:
        """Return the paths of the submodules that have not been loaded."""
        return [path for path, entry in self._entries.items() if entry.mode == _SUBMODULE]

    def locate(self, path: str) -> str:
        """Resolve the symlinks in a path. A result outside the repository starts with .. or /."""
        located = posixpath.normpath(path)
        for _ in range(_MAX_LINKS):
            link = self._first_link(located)
            if link is None:
                return located
            if link not in self._link_targets:
                self._link_targets[link] = os.fsdecode(self._entries[link].content())
            target = posixpath.join(posixpath.dirname(link), self._link_targets[link])
            located = posixpath.normpath(target + located[len(link) :])
        raise Rule.UNREADABLE_FILE.error(f"cannot read {path} from git: its links form a loop")

    def file(self, path: str) -> TreeEntry | None:
        return self._entries.get(self.locate(path))

    def files(self, path: str, ancestors: frozenset[str] = frozenset()) -> Iterator[str]:
        """Yield the relative path of every file below a folder, skipping hidden files."""
        folder = self.locate(path)
        if folder in ancestors:
            return
        start = "" if folder == "." else f"{folder}/"
        for full, entry in list(self._entries.items()):
            relative = full[len(start) :]
            if not full.startswith(start) or "/." in f"/{relative}":
                continue
            if entry.mode == _SUBMODULE or (entry.mode == _LINK and self._is_folder(self.locate(full))):
                yield from (f"{relative}/{inner}" for inner in self.files(full, ancestors | {folder}))
            else:
                yield relative

    def _is_folder(self, located: str) -> bool:
        return located == "." or any(path.startswith(f"{located}/") for path in self._entries)

    def _first_link(self, path: str) -> str | None:
        head = ""
        for part in path.split("/"):
            head += part
            mode = self._entries[head].mode if head in self._entries else ""
            if mode == _LINK:
                return head
            if mode == _SUBMODULE:
                self._entries |= self._submodule(head)._entries
                del self._entries[head]
            head += "/"
        return None

    def _submodule(self, path: str) -> Tree:
        entry = self._entries[path]
        for git_dir in self._git_dirs(path, entry.checkout):
            with contextlib.suppress(SpecError):
                return Tree.of_commit(Checkout(entry.checkout.top, git_dir, path), entry.id)
        raise Rule.GIT_FAILED.error(
            f"this clone lacks the commit {entry.id[:12]} of the submodule {path}",
            hint=f"run `git submodule update --init --recursive`, and `git fetch` in {path}",
        )

    def _git_dirs(self, path: str, parent: Checkout) -> Iterator[Path]:
        """Yield the .git folders that may have a submodule's commits.

        If the submodule was moved or removed, they are under its name in the parent's `modules` folder.
        """
        yield parent.top / path / ".git"
        if not (listing := self._entries.get(posixpath.join(parent.path, ".gitmodules"))):
            return
        modules = os.fsdecode(parent.run("rev-parse", "--git-path", "modules")[:-1])
        for row in parent.rows("config", "-z", "--list", "--blob", listing.id):
            key, _, value = row.partition("\n")
            if key.endswith(".path") and posixpath.join(parent.path, value) == path:
                yield parent.top / modules / key.removeprefix("submodule.").removesuffix(".path")
