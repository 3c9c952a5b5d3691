"""Check that git tracks every input and output, so that `generate --check` passes in a fresh clone."""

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


class _Reason(Enum):
    """Why a commit would lack a file, as the start of a message and a hint."""

    NOT_ADDED = "git does not track", "add each with `git add`"
    IGNORED = "git ignores", "`git check-ignore -v FILE` shows the pattern: narrow it, or use `git add -f`"
    UNPINNED = (
        "a submodule's pinned commit lacks, or differs in,",
        "commit there, then `git add` the submodule",
    )
    OUTSIDE = "the repository does not contain", "copy each into it, or bring it in as a submodule"
    ABSOLUTE = "only this machine may have", "copy each into the repository, unless every clone has that path"


def untracked(specs: RecordingSource, outputs: Iterable[Output], out: str, needs_git: bool) -> list[Problem]:
    """Return a problem for each reason why the next commit would lack input or output files."""
    try:
        # Use the current folder's repository if `out` is inside that folder.
        checkout = Checkout.around(out if os.path.relpath(out).startswith("..") else ".")
    except SpecError:
        if needs_git:
            raise
        return []
    index = Tree.of_index(checkout)
    made = dict.fromkeys(output.path for output in with_markers(outputs))
    found = dict(_missing_from_index(checkout, index, specs.name, specs.texts))
    found.update(_missing_from_index(checkout, index, out, made))
    # A sample is enough to reveal an ignore pattern. `git check-ignore` fails if no path is ignored.
    if asked := [path for path, reason in found.items() if reason is _Reason.NOT_ADDED][:1000]:
        with contextlib.suppress(SpecError):
            ignored = os.fsdecode(checkout.run("check-ignore", "--", *asked)).splitlines()
            found |= dict.fromkeys(found.keys() & ignored, _Reason.IGNORED)
    problems = []
    for reason in _Reason:
        if paths := sorted(path for path in found if found[path] is reason):
            shown = [path if os.path.isabs(path) else os.path.relpath(checkout.top / path) for path in paths]
            start, hint = reason.value
            message = f"{start} {count(len(paths), 'file')} that a fresh clone needs\n  "
            message += first_few(shown, _MAX_LISTED, "\n  ")
            problems.append(
                Rule.UNTRACKED_FILE.problem(message, hint=hint, warning=reason is _Reason.ABSOLUTE)
            )
    return problems


def _missing_from_index(
    checkout: Checkout, index: Tree, folder: str, texts: Mapping[str, str | None]
) -> Iterator[tuple[str, _Reason]]:
    """Yield those of a folder's files that the index lacks, by their path in the repository.

    `texts` maps an input file to its text, and an output file to None.
    """
    real, named = (os.path.relpath(at(folder), checkout.top) for at in (os.path.realpath, os.path.abspath))
    if named != real and not named.startswith("..") and index.locate(named) == named:
        yield _first_link(checkout, named), _Reason.NOT_ADDED
    for path, text in texts.items():
        located = index.locate(posixpath.join(real, path))
        if entry := index.file(located):
            # pre-commit stashes unstaged changes, but not those in a submodule.
            if entry.checkout.path and text is not None and decode(path, entry.content()).text != text:
                yield located, _Reason.UNPINNED
        elif located.startswith(("/", "../")):
            yield located, _Reason.ABSOLUTE if os.path.isabs(located) else _Reason.OUTSIDE
        else:
            folders = PurePosixPath(located := _first_link(checkout, located)).parents[:-1]
            in_submodule = any((checkout.top / folder / ".git").exists() for folder in folders)
            yield located, _Reason.UNPINNED if in_submodule else _Reason.NOT_ADDED


def _first_link(checkout: Checkout, path: str) -> str:
    """Return the first symlink in the path, since that is what git must track, or else the path itself."""
    folders = reversed(PurePosixPath(path).parents)
    return next((str(folder) for folder in folders if (checkout.top / folder).is_symlink()), path)
