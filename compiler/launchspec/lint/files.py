"""List the files to lint, and scan each, including those that cannot be read."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from launchspec.base.encoding import to_text
from launchspec.base.files import is_draft
from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.source import MAX_FILE_BYTES, read_file
from launchspec.lint.metric_uses import may_hold_queries, text_beside_queries
from launchspec.scan.detect import MAX_FILE, find_starts, format_of
from launchspec.scan.formats import makefile, other_text, python, script
from launchspec.scan.logs import is_log
from launchspec.scan.lost_arguments import carriage_return_problems
from launchspec.scan.missed_starts import NAMES_VLLM
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.relevance import may_start_vllm
from launchspec.scan.repository import Repository

_SKIPPED_FOLDERS = frozenset({".git", ".hg", ".svn", ".tox", ".terraform", "node_modules", "site-packages"})
_NO_PROGRAM = re.compile(
    r"\.(mdx?|mdc|rst|adoc|txt|tex|html?|svg|po|patch|diff|lock|map|snap|log|out|err|csv|tsv|jsonl|ndjson|pyc"
    r"|png|jpe?g|gif|pdf|gz|zip|npy|pt|bin|parquet|safetensors)$|(^|/)(README|CHANGELOG|LICENSE)[^/]*$",
    re.IGNORECASE,
)


def files_to_lint(paths: Sequence[str], known_kinds: bool) -> list[str]:
    """List the named files, and the files of a known kind in the named folders.

    With `known_kinds`, skip a named file of an unknown kind too. A missing path is an error.
    """
    found: dict[str, str] = {}
    for path in paths:
        if not os.path.lexists(path):
            read_file(path)  # Raises, and suggests a similar name.
        named = [path] if not known_kinds or _is_linted(path) else []
        for file in _walk(path) if os.path.isdir(path) else named:
            found.setdefault(os.path.realpath(file), os.path.normpath(file))
    return list(found.values())


def _walk(top: str) -> Iterator[str]:
    unreadable: list[str] = []
    entered = [Path(top).resolve()]

    def is_new(path: str) -> bool:
        """Enter a linked folder once, and never one that the search is in or has anyway."""
        if not os.path.islink(path):
            return True
        real = Path(path).resolve()
        if any(real.is_relative_to(one) or one.is_relative_to(real) for one in entered):
            return False
        entered.append(real)
        return True

    for folder, folders, names in os.walk(top, True, lambda error: unreadable.append(error.filename), True):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        inner = [] if is_environment else sorted(set(folders) - _SKIPPED_FOLDERS)
        folders[:] = [name for name in inner if is_new(os.path.join(folder, name))]
        yield from filter(_is_linted, (os.path.join(folder, name) for name in sorted(names)))
    yield from unreadable


def _is_linted(path: str) -> bool:
    return is_of_known_kind(path) or (not is_draft(os.path.basename(path)) and may_hold_queries(path))


def _names_vllm(path: str) -> bool:
    """Tell whether a file of any other kind may start vLLM, unless it is documentation or data."""
    if _NO_PROGRAM.search(path):
        return False
    try:
        status = os.stat(path)
        content = (
            Path(path).read_bytes() if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE else b""
        )
    except OSError:
        return False
    if not (b"vllm" in content or b"engine_kwargs" in content) or b"\0" in content:
        return False
    text = content.decode("latin-1")
    if text.startswith('{"format": '):  # launchspec's own
        return False
    is_structured = path.endswith((".json", ".hcl", ".nomad", ".tf", ".toml", ".jsonnet"))
    if path.endswith((".py", ".ipynb")):
        return bool(python.MAY_START.search(text))
    return bool(NAMES_VLLM.search(text) or (is_structured and may_start_vllm(text))) and not is_log(text)


def is_of_known_kind(path: str) -> bool:
    return not is_draft(os.path.basename(path)) and (_is_deployment_file(path) or _names_vllm(path))


def may_use_metrics(path: str) -> bool:
    """Tell whether a metric's name in the file is a query's, and not a program's or a benchmark's result."""
    return _is_deployment_file(path) or may_hold_queries(path)


def _is_deployment_file(path: str) -> bool:
    """Tell whether the file's name or first lines are those of a format, or may be if it is unreadable."""
    # Models and data sets have megabytes of JSON, and few manifests are written in it.
    is_json = path.endswith(".json")
    found = None if is_json else format_of(Clues.of_path(path))
    # Most files of these formats have nothing to do with vLLM.
    if found and found not in (python, makefile, other_text):
        return True
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return False
        with open(path, "rb") as stream:
            head = to_text(stream.read(1024), "replace").replace("\0", "")
    except PermissionError:
        return is_json or not os.path.splitext(path)[1] or os.access(path, os.X_OK)
    except OSError:
        return False
    return '"apiVersion"' in head if is_json else script.matches(Clues(text=head))


def scan_file(path: str, repository: Repository, is_config: bool = False, is_named: bool = False) -> Search:
    """Find the file's starts. One that cannot be read has none, and a problem that says why."""
    if not is_config and _has_only_queries(path, is_named):
        return find_starts(SourceFile(path, ""))
    try:
        search = find_starts(repository.read(path), is_config, repository=repository)
    except SpecError as error:
        search, problem = find_starts(SourceFile(path, "")), error.problems[0]
        at, message = next(iter(problem.positions), Position(search.file)), problem.message
        if os.path.isdir(path):
            message = f"cannot list the folder {path}"
        is_harmless = not is_config and not _may_start_vllm(path)
        search.give_up(message, at, problem.hint, warning=is_harmless)
        return search
    if search.format is script and search.starts and not is_config:
        search.problems += carriage_return_problems(search.starts, to_text(Path(path).read_bytes()))
    return search


def _has_only_queries(path: str, is_named: bool) -> bool:
    """Tell whether the file is read for its metrics alone, so that its size and syntax do not matter."""
    if not os.path.isfile(path):
        return False
    is_dashboard_or_found = path.endswith(".json") or not is_named
    if is_dashboard_or_found and may_hold_queries(path) and not is_of_known_kind(path):
        return True
    rest = text_beside_queries(path) if os.path.getsize(path) > MAX_FILE else None
    return rest is not None and not may_start_vllm(rest)


def _may_start_vllm(path: str) -> bool:
    """Look for vLLM in a file of any size and encoding. One that cannot be opened may hold anything."""
    if not os.path.isfile(path):
        return True
    try:
        with open(path, "rb") as stream:
            # Without their NUL bytes, UTF-16 and UTF-32 spell English as ASCII does.
            pieces = iter(lambda: stream.read(MAX_FILE_BYTES) + stream.readline(4096), b"")
            return any(may_start_vllm(piece.replace(b"\0", b"").decode("latin-1")) for piece in pieces)
    except OSError:
        return True


def config_files(searches: Iterable[Search]) -> dict[str, tuple[str, list[FoundStart]]]:
    """Find the --config files that starts name by a relative path. Give each one's path and those starts."""
    found: dict[str, tuple[str, list[FoundStart]]] = {}
    for search in searches:
        for start in search.starts:
            path = config_path(start)
            if path and path != search.file.name:
                found.setdefault(os.path.realpath(path), (path, []))[1].append(start)
    return found


def config_names(start: FoundStart) -> list[str]:
    return [value.by_default for flag, value in pairwise(start.words) if flag.text == "--config"]


def config_path(start: FoundStart) -> str | None:
    """Return the start's --config file, if a relative path leads to it from the start's own file."""
    folder, names = os.path.dirname(start.at.file.name), config_names(start)
    relative = (name for name in names if name.endswith((".yaml", ".yml")) and not os.path.isabs(name))
    paths = (os.path.normpath(os.path.join(folder, name)) for name in relative)
    return next(filter(os.path.lexists, paths), None)
