"""Resolve `kind: bundle` documents to the launches that they select."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Mapping
from typing import NamedTuple

from launchspec.base.problems import Position, Report, suggest
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Seq, spell
from launchspec.pipeline.load.documents import Document
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.launch.model import Launch

_VERSION = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}").fullmatch


class Bundle(NamedTuple):
    name: str
    launches: tuple[str, ...]  # each one's `Launch.stem`, sorted
    version: str | None = None
    doc: str = ""


def check_version(version: str, *at: Position) -> None:
    """Refuse a version that cannot be part of a folder's name."""
    if not _VERSION(version):
        raise Rule.BAD_NAME.error(
            f"{version[:80]!r} cannot be a bundle's version",
            *at,
            hint="use up to 64 ASCII letters, digits and . _ + -, and start with a letter or digit",
        )


def resolve(document: Document, context: Context) -> Bundle:
    data, launches = document.data, context.launches
    report = Report()
    version = spell(data["version"]) if "version" in data else None
    if version is not None:
        with report.catching():
            check_version(version, data.value_at("version"))
    chosen = _matching(data["launches"], launches, report) if "launches" in data else set(launches)
    if "exclude" in data:
        chosen -= _matching(data["exclude"], launches, report)
    report.raise_if_errors()
    if not chosen:
        raise Rule.BAD_BUNDLE.error(
            f'the bundle "{document.name}" holds no launch',
            data.key_at("exclude") if launches else document.at,
            hint="exclude fewer" if launches else "add a document with kind: launch",
        )
    return Bundle(document.name, tuple(sorted(chosen)), version, data.get("doc", ""))


def _matching(patterns: Seq, launches: Mapping[str, Launch], report: Report) -> set[str]:
    """Return the stems that match. A pattern with no match is an error, or a renamed launch would be lost."""
    stems: dict[str, list[str]] = {}
    for stem, launch in launches.items():
        for name in {stem, launch.name}:
            stems.setdefault(name, []).append(stem)
    found: set[str] = set()
    for pattern, at in patterns.located():
        names = [pattern] if pattern in stems else [n for n in stems if fnmatch.fnmatchcase(n, pattern)]
        if not names:
            message = f'no launch matches "{pattern[:80]}"'
            report.add(Rule.UNKNOWN_NAME.problem(message, at, hint=suggest(pattern, stems)))
        found.update(stem for name in names for stem in stems[name])
    return found
