"""Find, check and fix the starts in each file to lint."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from launchspec.base.encoding import to_text
from launchspec.base.files import locked, replace_files
from launchspec.base.problems import Position, Problem, Report, SourceFile, count_errors
from launchspec.base.rules import Rule
from launchspec.base.secrets import remember_in
from launchspec.base.source import MAX_FILE_BYTES, decode, with_lf
from launchspec.catalog.known_releases import scope
from launchspec.lint import standard_input
from launchspec.lint.checked_file import CheckedFile
from launchspec.lint.checks import CheckedStart, LintOptions, assemble
from launchspec.lint.files import config_files, files_to_lint, may_use_metrics, scan_file
from launchspec.lint.fixes import NotFixed, Plan, plan_fixes
from launchspec.lint.in_processes import map_in_processes
from launchspec.lint.logs import scan_log
from launchspec.lint.metric_fixes import add_metric_fixes
from launchspec.lint.metric_uses import MetricFile, with_text
from launchspec.lint.metrics import CheckedMetrics, check_metrics
from launchspec.lint.renames import NameFix
from launchspec.scan.detect import MAX_FILE, find_starts, format_of
from launchspec.scan.logs import is_log
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.repository import Repository


class LintResult(NamedTuple):
    """The result of one run."""

    files: int
    starts: list[CheckedStart]
    problems: list[Problem]
    not_understood: list[str]  # the files that lint could not follow, in whole or in part
    renames: list[NameFix]
    not_fixed: list[NotFixed]
    metrics: list[CheckedMetrics]


def lint(
    paths: Sequence[str],
    options: LintOptions,
    fix: bool = False,
    known_kinds: bool = False,
    only_findings: bool = False,
) -> LintResult:
    """Check the files. With `fix`, apply the safe renames: to all files, or on an error to none.

    With `only_findings`, the starts come without their launches, and several cores may be used.
    """
    with scope(options.known):
        if fix and "-" in paths:
            raise Rule.USAGE.error("--fix cannot change standard input")
        if not (fix and paths):
            return _lint(paths, options, False, known_kinds, only_findings)
        with locked(_first_folder(paths)):
            return _lint(paths, options, True, known_kinds, False)


def _first_folder(paths: Sequence[str]) -> Path:
    return Path(paths[0]) if os.path.isdir(paths[0]) else Path(paths[0]).parent


def _lint(
    paths: Sequence[str], options: LintOptions, fix: bool, known_kinds: bool, only_findings: bool
) -> LintResult:
    assemble("", Position(SourceFile("", "")), [], options)  # Refuses an unknown --gpu before any work.
    named = {os.path.normpath(path) for path in paths if not known_kinds}
    listed = files_to_lint([path for path in paths if path != "-"], known_kinds)
    repository = Repository(listed, paths)

    def check(path: str) -> CheckedFile:
        log = _scan_if_log(path, options) if path in named else None
        checked = _checked(log or scan_file(path, repository, is_named=path in named), None, options)
        if only_findings:
            checked.drop_launches()
        return checked

    if only_findings:
        # Read here, so that this process knows every secret to mask.
        shared = (*filter(None, map(repository.readable, listed)), repository, options.known, options.catalog)
        results = map_in_processes(check, listed, (*filter(None, shared), options), options.known.load)
        for one in results:
            for other in one.included:  # which only the other process may have read
                one.file.include(other)
                remember_in(other.text)
    else:
        results = list(map(check, listed))
    files = dict(zip(map(os.path.realpath, listed), results, strict=True))
    if "-" in paths:
        named.add(standard_input.NAME)
        files[standard_input.NAME] = _checked(_scan_input(options), None, options)
    configs = config_files(linted.search for linted in files.values())
    for key, config in configs.items():
        files[key] = _checked(scan_file(config[0], repository, is_config=True), config, options)
    plan = plan_fixes(files) if fix else Plan({}, [], [])
    if fix:
        add_metric_fixes(plan, _checked_metrics(files, named, options))
    if plan.contents:
        replace_files(plan.contents, _first_folder(paths))
    changed = [files[key].file for key in plan.contents]
    for file in changed:
        repository.forget(file.name)
    for key, linted in list(files.items()) if changed else ():
        if key in plan.contents or any(file in changed for file in linted.included):
            files[key] = _checked(
                scan_file(linted.file.name, repository, key in configs), configs.get(key), options
            )
    report, starts, not_understood = Report(options.allow), list[CheckedStart](), []
    metrics = _checked_metrics(files, named, options)
    for key, linted in files.items():
        report.extend(metrics[key].problems if key in metrics else ())
        file, rules = linted.file, [problem.rule for problem in linted.search.problems]
        is_relevant = linted.checked or file.name in named or count_errors(linted.problems)
        problems = linted.problems if is_relevant or "vllm" in file.text.lower() else []
        report.extend(
            standard_input.with_objects(linted.search, problems) if key == standard_input.NAME else problems
        )
        not_understood += [file.name] if is_relevant and str(Rule.NOT_UNDERSTOOD) in rules else []
        starts += (checked for checked in linted.checked if not checked.start.conditional)
    return LintResult(
        len(files), starts, report.problems, not_understood, plan.fixed, plan.not_fixed, [*metrics.values()]
    )


def _scan_input(options: LintOptions) -> Search:
    content = standard_input.read_bytes()
    if log := _as_log(standard_input.NAME, content):
        return scan_log(log, options)
    file = decode(standard_input.NAME, content)
    file = standard_input.without_other_objects(file) if len(file.text) > MAX_FILE else file
    return find_starts(file, repository=Repository([]))


def _scan_if_log(path: str, options: LintOptions) -> Search | None:
    if format_of(Clues.of_path(path)) or not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    log = _as_log(path, Path(path).read_bytes()) if os.path.getsize(path) <= MAX_FILE_BYTES else None
    return scan_log(log, options) if log else None


def _as_log(name: str, content: bytes) -> SourceFile | None:
    """A log may be cut in the middle of a character, or have any program's output in it."""
    text = with_lf(to_text(content, "replace"))
    if text.startswith(("#!", "---", "apiVersion:")) or not is_log(text):
        return None
    remember_in(text)
    return SourceFile(name, text)


def _checked_metrics(
    files: Mapping[str, CheckedFile], named: Collection[str], options: LintOptions
) -> dict[str, CheckedMetrics]:
    starts = [one for linted in files.values() for one in linted.checked if not one.start.conditional]
    read = {key: with_text(linted.file) for key, linted in files.items() if linted.search.format}
    texts = {
        key: MetricFile(file)
        for key, file in read.items()
        if "vllm:" in file.text and (file.name in named or may_use_metrics(file.name))
    }
    return check_metrics(texts, starts, options)


def _checked(
    search: Search, config: tuple[str, list[FoundStart]] | None, options: LintOptions
) -> CheckedFile:
    checked = CheckedFile(search, config[1] if config else (), options)
    checked.drop_documents()
    return checked
