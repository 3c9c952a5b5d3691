"""Bring the lock in line with the specs, or check that it is."""

from __future__ import annotations

import contextlib
import importlib.util
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from launchspec.base.files import replace_files
from launchspec.base.problems import Report, SpecError, suggest
from launchspec.base.rules import FINDINGS, Rule
from launchspec.base.source import Folder
from launchspec.lock.answers import Answer
from launchspec.pipeline.compile import resolve_and_check
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.pipeline.resolve.lock.entries import ENTRY, Entry, Lock, folder_for
from launchspec.pipeline.resolve.lock.references import Reference, references, report_floating

# By the folder of its entry: each place that names it, with the launch.
_Wanted = Mapping[str, Sequence[tuple[Reference, Launch]]]


class Change(NamedTuple):
    """One entry, with its commit or digest before and after. None is no entry."""

    name: str
    old: str | None
    new: str | None


def check_lock(specs: str, allow_commands: bool, report: Report) -> list[Change]:
    """The entries in use. What the lock lacks is an error in the report."""
    lock, changes = Lock(Folder(specs)), []
    for folder, uses in _wanted(specs, allow_commands).items():
        entry = lock.get(folder)
        if entry and _is_whole(specs, folder, entry):
            changes.append(Change(str(uses[0][0]), entry.resolved, entry.resolved))
            continue
        for one, launch in uses:
            message = f"the lock {'lacks files of' if entry else 'does not have'} the {one.role} {one}"
            problem = Rule.NOT_LOCKED.problem(message, one.at, hint="run launchspec lock")
            if str(Rule.UNKNOWN_REFERENCE) not in launch.allow:
                report.add(problem._replace(severity="error"), launch)
    return changes


def write_lock(
    specs: str, update: Sequence[str] | None, allow_commands: bool, report: Report
) -> list[Change]:
    """Add what the lock lacks, and remove what nothing uses. It writes nothing if anything fails.

    `update` names what to resolve anew; if empty, everything.
    """
    lock, wanted = Lock(Folder(specs)), _wanted(specs, allow_commands)
    moving = set() if update is None else set(_named(update, wanted))
    old: dict[str, Entry] = {}
    for folder in sorted(lock.folders):
        # An entry that is to go may be damaged, as after a merge.
        with contextlib.suppress(*[SpecError] * (folder in moving or folder not in wanted)):
            old |= {folder: entry} if (entry := lock.get(folder)) else {}
    kept = {folder: old[folder] for folder in wanted if folder in old and folder not in moving}
    asked = [folder for folder in wanted if folder not in kept or not _is_whole(specs, folder, kept[folder])]
    answers = _answers({folder: wanted[folder] for folder in asked}, kept)
    contents: dict[Path, bytes] = {}
    for folder, (entry, files) in answers.items():
        if folder not in lock.folders and any(Path(specs, folder, name).exists() for name in files):
            hint = "move it away"
            raise Rule.FILE_IN_THE_WAY.error(f"{Path(specs, folder)} is no part of the lock", hint=hint)
        # The entry comes last, so that a killed run leaves none that names what is not there.
        contents |= {
            Path(specs, folder, name): text for name, text in (files | {ENTRY: entry.encode()}).items()
        }
    replace_files(contents)
    new = {folder: old[folder] for folder in wanted if folder in old} | {
        f: one.entry for f, one in answers.items()
    }
    for folder, entry in old.items():
        _remove(
            specs, folder, {ENTRY, *entry.files} - ({ENTRY, *new[folder].files} if folder in new else set())
        )
    with contextlib.suppress(SpecError):
        report_floating(_launches(specs, allow_commands, uses_lock=True), report)
    return [
        Change(
            str(wanted[folder][0][0]) if folder in wanted else old[folder].name,
            *(entries[folder].resolved if folder in entries else None for entries in (old, new)),
        )
        for folder in sorted(old | new)
    ]


def _launches(specs: str, allow_commands: bool, uses_lock: bool) -> list[Launch]:
    """The launches, if the specs are well formed. What `generate` finds in them is no reason not to lock."""
    context = Context(Folder(specs), Report(), allow_commands)
    context.uses_lock = uses_lock
    project = resolve_and_check(context, check_vllm=False)
    if errors := [p for p in context.report.problems if p.severity == "error" and p.rule not in FINDINGS]:
        raise SpecError(errors)
    return list(project.launches.values())


def _wanted(specs: str, allow_commands: bool) -> _Wanted:
    wanted: dict[str, list[tuple[Reference, Launch]]] = {}
    for launch in _launches(specs, allow_commands, uses_lock=False):
        for one in references(launch):
            if not one.unknown:
                wanted.setdefault(folder_for(one), []).append((one, launch))
    return wanted


def _named(patterns: Sequence[str], wanted: _Wanted) -> Iterator[str]:
    """The entries of these models, images or launches."""
    names = {
        folder: {
            name for one, launch in uses for name in (one.name, one.name.rpartition(":")[0], launch.name)
        }
        for folder, uses in wanted.items()
    }
    yield from () if patterns else wanted
    for pattern in patterns:
        found = [
            folder for folder in wanted if any(fnmatchcase(name, pattern) for name in names[folder] - {""})
        ]
        if not found:
            hint = suggest(pattern, set().union(*names.values()) - {""})
            raise Rule.UNKNOWN_NAME.error(f'the specs have no model, image or launch "{pattern}"', hint=hint)
        yield from found


def _is_whole(specs: str, folder: str, entry: Entry) -> bool:
    return all(Path(specs, folder, name).is_file() for name in entry.files)


def _answers(wanted: _Wanted, kept: Mapping[str, Entry]) -> dict[str, Answer]:
    """An answer for each entry, but for those that their launches allow to be unknown."""
    if not wanted:
        return {}
    if not all(map(importlib.util.find_spec, ("huggingface_hub", "oras"))):
        hint = "install it with: pip install 'launchspec[lock]'"
        raise Rule.MISSING_DEPENDENCY.error("lock needs huggingface_hub and oras", hint=hint)
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from launchspec.lock.hub import ask_hub
    from launchspec.lock.registry import ask_registry

    def ask(folder: str) -> Answer:
        one = wanted[folder][0][0]
        return (
            ask_registry(one)
            if one.role == "image"
            else ask_hub(one, kept[folder].resolved if folder in kept else None)
        )

    report, answers, pool = Report(), {}, ThreadPoolExecutor(8)
    try:
        for folder, future in [(folder, pool.submit(ask, folder)) for folder in wanted]:
            try:
                answers[folder] = future.result()
            except SpecError as error:
                first = wanted[folder][0][0]
                for one, launch in wanted[folder]:
                    places = {first.at: one.at, first.revision_at: one.revision_at or one.at}
                    problem = error.problems[0]
                    report.add(
                        problem._replace(positions=tuple(places[at] for at in problem.positions)), launch
                    )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    report.raise_if_errors()
    return answers


def _remove(specs: str, folder: str, names: set[str]) -> None:
    for path in (Path(specs, folder, name) for name in sorted(names, key=lambda name: name == ENTRY)):
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            os.removedirs(path.parent)
