"""Whether git tracks every input and output, so that `generate --check` also passes in a fresh clone."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from pathlib import PurePosixPath

from launchspec.base.git import Checkout, Tree
from launchspec.base.phrases import count, first_few
from launchspec.base.problems import Problem, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import decode
from launchspec.pipeline.load.recording_source import RecordingSource
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.write.ownership import with_markers

_MAX_LISTED = 20


class _Lack(Enum):
    """Why a commit lacks a file, and the way out."""

    NOT_ADDED = "git does not track", "add each with `git add`"
    IGNORED = "git ignores", "`git check-ignore -v FILE` shows the pattern: narrow it, or use `git add -f`"
    UNPINNED = (
        "a submodule's pinned commit lacks, or differs in,",
        "commit there, then `git add` the submodule",
    )
    OUTSIDE = "the repository does not contain", "copy each into it, or bring it in as a submodule"
    ABSOLUTE = "only this machine may have", "copy each into the repository, unless every clone has that path"


def checkout_of(out: str) -> Checkout:
    """The repository that is to hold the output: that of the current folder, where `out` is below it."""
    return Checkout.around(out if os.path.relpath(out).startswith("..") else ".")


def untracked(
    checkout: Checkout, specs: RecordingSource, outputs: Iterable[Output], out: str
) -> list[Problem]:
    """A problem for each reason why the next commit would lack files that were read or made."""
    index = Tree.of_index(checkout)
    made = dict.fromkeys(output.path for output in with_markers(outputs))
    found = dict([*_lacking(checkout, index, specs.name, specs.texts), *_lacking(checkout, index, out, made)])
    # A few are enough to show a pattern. git fails where it ignores none.
    if asked := [path for path, lack in found.items() if lack is _Lack.NOT_ADDED][:1000]:
        with contextlib.suppress(SpecError):
            ignored = os.fsdecode(checkout.run("check-ignore", "--", *asked)).splitlines()
            found |= dict.fromkeys(found.keys() & ignored, _Lack.IGNORED)
    problems = []
    for lack in _Lack:
        if paths := sorted(path for path in found if found[path] is lack):
            shown = [path if os.path.isabs(path) else os.path.relpath(checkout.top / path) for path in paths]
            reason, hint = lack.value
            message = f"{reason} {count(len(paths), 'file')} that a fresh clone needs\n  "
            message += first_few(shown, _MAX_LISTED, "\n  ")
            problems.append(Rule.UNTRACKED_FILE.problem(message, hint=hint, warning=lack is _Lack.ABSOLUTE))
    return problems


def _lacking(
    checkout: Checkout, index: Tree, folder: str, texts: Mapping[str, str | None]
) -> Iterator[tuple[str, _Lack]]:
    """The paths from the top that the index lacks, of a folder's files. An input comes with its text."""
    real, named = (os.path.relpath(at(folder), checkout.top) for at in (os.path.realpath, os.path.abspath))
    if named != real and not named.startswith("..") and index.locate(named) == named:
        yield _first_link(checkout, named), _Lack.NOT_ADDED
    for path, text in texts.items():
        located = index.locate(posixpath.join(real, path))
        if entry := index.file(located):
            # pre-commit puts aside the changes that are not staged, but not those in a submodule.
            if entry.checkout.path and text is not None and decode(path, entry.content()).text != text:
                yield located, _Lack.UNPINNED
        elif located.startswith(("/", "../")):
            yield located, _Lack.ABSOLUTE if os.path.isabs(located) else _Lack.OUTSIDE
        else:
            folders = PurePosixPath(located := _first_link(checkout, located)).parents[:-1]
            in_submodule = any((checkout.top / folder / ".git").exists() for folder in folders)
            yield located, _Lack.UNPINNED if in_submodule else _Lack.NOT_ADDED


def _first_link(checkout: Checkout, path: str) -> str:
    """The link on disk that the path goes through, which is the thing to add, or else the path."""
    folders = reversed(PurePosixPath(path).parents)
    return next((str(folder) for folder in folders if (checkout.top / folder).is_symlink()), path)
