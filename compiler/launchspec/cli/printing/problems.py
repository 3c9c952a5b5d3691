"""Print problems on the terminal, as JSON and as GitHub Actions annotations."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from launchspec.base.phrases import first_few
from launchspec.base.problems import Position, Problem, Report, count_errors
from launchspec.base.secrets import Verbatim, mask
from launchspec.cli.printing.results import print_with_problems

MAX_SHOWN = 100

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def print_problems(problems: Sequence[Problem], as_json: bool = False, joins_files: bool = False) -> None:
    """Print the problems on stderr and, with `as_json`, on stdout as well.

    With `joins_files`, the same finding in several files is shown once, with its places.
    """
    if as_json:
        print_with_problems({}, problems)
    groups = _same_findings(problems) if joins_files else [[problem] for problem in problems]
    if problems:
        print("\n\n".join(map(_as_text, groups[:MAX_SHOWN])), file=sys.stderr)
    errors = count_errors(problems)
    if errors > 1 or len(groups) > MAX_SHOWN:
        rest = f"; the first {MAX_SHOWN} problems are shown" if len(groups) > MAX_SHOWN else ""
        print(f"\n{errors} errors{rest}", file=sys.stderr)
    for problem in problems[:MAX_SHOWN]:
        message = f"{problem.message}\n{problem.advice}".strip()
        for at in problem.positions or (None,):
            annotate(problem.severity, f"{message} [{problem.rule}]" if problem.rule else message, at)


def _same_findings(problems: Sequence[Problem]) -> list[list[Problem]]:
    groups: dict[Problem, list[Problem]] = {}
    for problem in problems:
        groups.setdefault(problem._replace(positions=()) if problem.positions else problem, []).append(
            problem
        )
    return list(groups.values())


def _as_text(same: Sequence[Problem]) -> str:
    places = [str(problem.positions[0]) for problem in same[1:] if problem.positions]
    return f"{same[0]}\n  also at " + first_few(places, MAX_SHOWN, "\n          ") if places else str(same[0])


def annotate(severity: str, message: str, at: Position | None) -> None:
    """Under GitHub Actions, show the message beside the line `at`. The runner reads stderr too."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    place = ""
    if at:
        path = os.path.relpath(at.file.name, os.environ.get("GITHUB_WORKSPACE") or ".")
        place = f"file={path.translate(_PROPERTY_ESCAPES)},line={at.line},col={at.column},"
    # Once its line breaks are escaped, a masked value would look like the start of a longer one.
    escaped = mask(message).translate(_MESSAGE_ESCAPES)
    sys.stderr.write(Verbatim(f"::{severity} {place}title=launchspec::{escaped}\n"))


@contextmanager
def printed_warnings() -> Iterator[Report]:
    """Yield a report that collects warnings, and print them after the block, even if it fails."""
    report = Report()
    try:
        yield report
    finally:
        print_problems(report.problems)
