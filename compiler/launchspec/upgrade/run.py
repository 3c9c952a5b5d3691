"""Review a project against another vLLM release, and make the edits that are safe."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

from launchspec.base.files import replace_files
from launchspec.base.problems import Problem
from launchspec.base.source import Folder
from launchspec.catalog.store import load_catalog
from launchspec.pipeline.compile import resolve_project
from launchspec.upgrade.edits import Rename, Upgrade
from launchspec.upgrade.review import Change, has_own_catalog, review


class Upgraded(NamedTuple):
    """What another release does to a project, and the edits for it."""

    release: str
    changes: list[Change]
    broken: int  # launches with an error or, where strict, with any problem
    skipped: list[str]  # launches that have a catalog file
    renames: list[Rename]
    files: list[str]  # that the edits change
    written: bool


def upgrade_project(
    specs: str, release: str, *, write: bool = False, allow_commands: bool = False, strict: bool = False
) -> Upgraded:
    """Review each launch, and with `write` edit the specs, unless `strict` and a problem would be left."""
    target = load_catalog(release)
    upgrade = Upgrade(specs, target, allow_commands)
    upgrade.plan()
    has_tables = any(launch.warmup for launch in upgrade.before.values())
    tables = resolve_project(Folder(specs), allow_commands, check_vllm=False).warmup if has_tables else {}
    changes = review(upgrade.before.values(), target, tables=tables)
    files = {os.path.join(specs, path): content for path, content in sorted(upgrade.changed.items())}
    # The problems that the edits would leave, at their new lines.
    after = review(upgrade.after.values(), target, with_images=True, tables=tables) if write else []
    left = {change.launch: change.problems for change in after}
    written = write and not (strict and any(left.values()))
    if written:
        replace_files(files)
        changes = [change._replace(problems=left[change.launch]) for change in changes]
    elif write:
        changes = [_with_new(change, left[change.launch]) for change in changes]
    broken = sum(any(strict or p.severity == "error" for p in change.problems) for change in changes)
    skipped = [name for name, launch in upgrade.before.items() if has_own_catalog(launch)]
    return Upgraded(target.release, changes, broken, skipped, upgrade.renames, list(files), written)


def _with_new(change: Change, problems: Iterable[Problem]) -> Change:
    """The change, with those of the problems that only the edits would bring."""
    known = {problem.message for problem in change.problems}
    return change._replace(problems=(*change.problems, *(p for p in problems if p.message not in known)))
