"""Check that the compiled specs are committed.

The files that the compiler read are compared with the commit itself. `git status` would miss an ignored
file, a link out of the repository and a file marked assume-unchanged.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from launchspec.base.git import git
from launchspec.base.problems import SpecError
from launchspec.base.source import decode
from launchspec.bundle.manifest import LATEST_TIME
from launchspec.pipeline.load.documents import is_yaml
from launchspec.pipeline.load.git_revision import GitRevision
from launchspec.pipeline.load.recording_source import RecordingSource
from launchspec.pipeline.resolve.lock.entries import is_in_lock


class Provenance(NamedTuple):
    """The commit that the specs come from, and how they differ from it."""

    commit: str | None
    time: int | None
    uncommitted: list[str]  # a message for each file that differs


def provenance_of(specs: RecordingSource, outputs: Mapping[Path, bytes]) -> Provenance:
    """Compare the specs that were read with HEAD. `outputs` has the bundle's generated files, by path."""
    try:
        head = GitRevision(specs.name, "HEAD")
    except SpecError as error:
        return Provenance(None, None, [f"{specs.name}: it is in no git commit ({error.problems[0].message})"])
    texts = dict(specs.texts)
    if specs.ran_commands:
        # A $command's output can be committed only as generated files, so those must be committed too.
        top = Path(specs.name).resolve()
        texts |= {
            os.path.relpath(path.resolve(), top): decode(str(path), content).text
            for path, content in outputs.items()
        }
    uncommitted = sorted(
        f"{os.path.normpath(os.path.join(specs.name, path))}: {reason}"
        for path, reason in _differences(texts, specs.listings, head)
    )
    stamp = git(specs.name, "log", "-1", "--no-show-signature", "--format=%ct", head.commit).strip()
    return Provenance(head.commit, min(int(stamp) if stamp.isdigit() else 0, LATEST_TIME), uncommitted)


def _differences(
    texts: Mapping[str, str], listings: Mapping[str, list[str]], head: GitRevision
) -> Iterator[tuple[str, str]]:
    for path, text in texts.items():
        try:
            if head.read(path).text != text:
                yield path, "it was changed since the commit"
        except SpecError:
            yield path, "it is not in the commit"
    for under, present in listings.items():
        for path in set(head.files(under)).difference(present):
            if (path.lower().endswith(".j2") or is_in_lock(path)) if under else is_yaml(path):
                yield path, "it was deleted since the commit"
