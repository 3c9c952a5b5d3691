"""List the files to lint, then find, check and fix the starts in each."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from launchspec.base.files import replace_files
from launchspec.base.problems import Position, Problem, Report, SourceFile, SpecError
from launchspec.base.source import decode, read_file
from launchspec.lint.checks import Checked, Options, assemble, check_file
from launchspec.lint.fixes import Rename, apply_renames, renames_of
from launchspec.scan.detect import MAY_HOLD_VLLM, find_starts, finder_by_name
from launchspec.scan.model import Search, Start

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


class Linted(NamedTuple):
    """What a run found."""

    files: int
    starts: list[Checked]
    problems: list[Problem]
    not_understood: list[str]  # the files that it could not follow, in whole or in part
    renames: list[Rename]


def lint(paths: Sequence[str], options: Options, fix: bool = False, known_kinds: bool = False) -> Linted:
    """Check the files, and with `fix` rewrite all that have safe renames, or none of them."""
    assemble("", Position(SourceFile("", "")), [], options)
    named = {os.path.normpath(path) for path in paths if not known_kinds}
    searches = {os.path.realpath(path): _search(path) for path in files_under(paths, known_kinds)}
    configs = _configs(list(searches.values()))
    for key, (path, _) in configs.items():
        searches[key] = _search(path, is_config=True)
    report, starts, renames, lost = Report(options.allow), list[Checked](), list[Rename](), list[str]()
    changed: dict[str, bytes] = {}
    for key, search in searches.items():
        one = _File(search, configs[key][1] if key in configs else None, options)
        if fix and (wanted := renames_of(one.checked)):
            for rename, content in apply_renames(Path(key).read_bytes(), wanted, one.problems_with):
                renames.append(rename)
                changed[key] = content
            one = one.again(changed[key]) if key in changed else one
        file = search.file
        # A broken file that says nothing of vLLM is only listed.
        is_ours = one.checked or MAY_HOLD_VLLM.search(file.text) or file.name in named or key in configs
        for problem in one.problems if is_ours else ():
            report.add(problem)
        lost += [file.name] if one.search.problems else []
        starts += (checked for checked in one.checked if not checked.start.conditional)
    replace_files(changed)
    renames.sort(key=lambda rename: (rename.at.file.name, rename.at.line, rename.at.column))
    return Linted(len(searches), starts, report.problems, lost, renames)


class _File:
    """One file's starts, checked."""

    def __init__(self, search: Search, users: Sequence[Start] | None, options: Options) -> None:
        """`users` are the starts that name it with --config, and whose vLLM therefore reads it."""
        self.search, self._users, self._options = search, users, options
        if users:
            search.starts = [
                start._replace(image=user.image, reinstalled=user.reinstalled)
                for user in {user.image and user.image.by_default: user for user in users}.values()
                for start in search.starts
            ]
        report = Report()
        self.checked = check_file(search, options, report)
        self.problems = [*report.problems, *search.problems]

    def again(self, content: bytes) -> _File:
        """The file as it would be with these bytes."""
        search = find_starts(decode(self.search.file.name, content), is_config=bool(self._users))
        return _File(search, self._users, self._options)

    def problems_with(self, content: bytes) -> list[Problem]:
        return self.again(content).problems


def _search(path: str, is_config: bool = False) -> Search:
    try:
        return find_starts(read_file(path), is_config)
    except SpecError as error:
        search = Search(SourceFile(path, ""))
        search.give_up_on(error)
        return search


def _configs(searches: Sequence[Search]) -> dict[str, tuple[str, list[Start]]]:
    """Each --config file that stands beside a file which names it: its path, and the starts that do."""
    found: dict[str, tuple[str, list[Start]]] = {}
    for search in searches:
        for start in search.starts:
            paths = (os.path.normpath(one) for one in _config_paths(start, os.path.dirname(search.file.name)))
            path = next(filter(os.path.isfile, paths), None)
            if path and path != search.file.name:
                found.setdefault(os.path.realpath(path), (path, []))[1].append(start)
    return found


def _config_paths(start: Start, folder: str) -> Iterator[str]:
    for flag, value in zip(start.words, start.words[1:], strict=False):
        text = value.by_default
        if flag.text == "--config" and text.endswith((".yaml", ".yml")) and not os.path.isabs(text):
            yield os.path.join(folder, text)
