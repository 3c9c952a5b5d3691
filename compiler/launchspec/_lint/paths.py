"""The files that the paths of a command line stand for."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from launchspec.importing._finders.files import finder_by_name
from launchspec.load.source import read_file

_NOT_SOURCES = frozenset({".git", ".hg", ".svn", ".tox", ".terraform", "node_modules", "site-packages"})


def files_under(paths: Sequence[str], known_kinds: bool = False) -> list[str]:
    """Each named file, and in each folder those of a known kind. A missing path is an error.

    With `known_kinds`, a named file of another kind is left out too.
    """
    found: dict[str, str] = {}
    for path in paths:
        if not os.path.lexists(path):
            read_file(path)
        named = [path] if not known_kinds or _is_of_known_kind(path) else []
        for file in _walk(path) if os.path.isdir(path) else named:
            found.setdefault(os.path.realpath(file), os.path.normpath(file))
    return list(found.values())


def _walk(top: str) -> Iterator[str]:
    unread: list[str] = []
    for folder, folders, names in os.walk(top, onerror=lambda error: unread.append(error.filename)):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = [] if is_environment else sorted(set(folders) - _NOT_SOURCES)
        yield from filter(_is_of_known_kind, (os.path.join(folder, name) for name in sorted(names)))
    yield from unread


def _is_of_known_kind(path: str) -> bool:
    # Models and data sets bring JSON by the megabyte, and few manifests are written in it.
    if path.endswith(".json"):
        return '"apiVersion"' in _head(path)
    return bool(finder_by_name(path) or finder_by_name(path, _head(path)))


def _head(path: str) -> str:
    try:
        if os.path.isfile(path):
            with open(path, "rb") as stream:
                return stream.read(1024).decode(errors="replace")
    except OSError:
        pass
    return ""
