"""`launchspec lint`: check the files that a team already has, in place."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from launchspec.base.phrases import count, first_few
from launchspec.base.problems import Problem, suggest
from launchspec.base.rules import FINDINGS, Rule
from launchspec.catalog.store import load_catalog
from launchspec.cli.flags import add_format, add_strict
from launchspec.cli.preflight import add_preflight_options, options_of, progress
from launchspec.cli.printing.memory_table import as_text
from launchspec.cli.printing.problems import print_json, print_problems
from launchspec.lint.checks import CheckedStart, LintOptions
from launchspec.lint.preflight import preflight_starts
from launchspec.lint.run import LintResult, lint

_ALLOWED = FINDINGS | {str(Rule.NOT_UNDERSTOOD)}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file, or a folder to search")
    parser.add_argument("--vllm", metavar="RELEASE", help="check against this (default: the image's tag)")
    parser.add_argument("--fix", action="store_true", help="make the safe renames, in place")
    parser.add_argument("--allow", action="append", default=[], metavar="RULE", help="silence a rule")
    parser.add_argument(
        "--extra", action="append", default=[], metavar="NAME", help="a fork's flag or variable, or a pattern"
    )
    parser.add_argument(
        "--known-kinds", action="store_true", help="pass over a named file that a folder's search would"
    )
    add_strict(parser)
    add_format(parser)
    group = parser.add_argument_group("preflight")
    group.add_argument("--preflight", action="store_true", help="also run vLLM's own start-up on each start")
    group.add_argument("--gpu", metavar="NAME", help="the card that they run on")
    add_preflight_options(group)


def run(args: argparse.Namespace) -> int:
    if args.preflight != (args.gpu is not None):
        raise Rule.USAGE.error("--preflight and --gpu go together", hint="write --preflight --gpu H100")
    for name in set(args.allow) - _ALLOWED:
        raise Rule.BAD_ALLOW.error(f'--allow cannot silence "{name}"', hint=suggest(name, _ALLOWED))
    catalog = None if args.vllm is None else load_catalog(args.vllm)
    options = LintOptions(catalog, args.gpu, args.extra, frozenset(args.allow))
    linted = lint(args.paths, options, args.fix, args.known_kinds)
    results, found = preflight_starts(linted, options_of(args), progress) if args.preflight else ([], [])
    problems = [*linted.problems, *found]
    if args.strict and problems and not _errors(problems):
        problems.append(Rule.STRICT.problem("--strict refuses a warning"))
    # Only so many are shown, and warnings must not crowd out an error.
    print_problems(sorted(problems, key=lambda problem: problem.severity != "error"))
    if args.format == "json":
        launches = {"launches": [result.to_json() for result in results]} if args.preflight else {}
        print_json(_as_json(linted, problems) | launches)
    else:
        print("\n" * bool(problems), end="", file=sys.stderr, flush=True)
        print("\n".join([*([*as_text(results), ""] if results else ()), *_summary(linted, problems)]))
    return int(bool(_errors(problems)))


def _errors(problems: Sequence[Problem]) -> int:
    return sum(problem.severity == "error" for problem in problems)


def _as_json(linted: LintResult, problems: Sequence[Problem]) -> dict[str, Any]:
    return {
        "found": list(map(_found, linted.starts)),
        "problems": [problem.to_json() for problem in problems],
        "fixed": [
            {"file": at.file.name, "line": at.line, "old": old, "new": new} for at, old, new in linted.renames
        ],
        "not_understood": linted.not_understood,
    }


def _found(one: CheckedStart) -> dict[str, Any]:
    at, release = one.start.at, one.release
    return {
        "file": at.file.name,
        "line": at.line,
        "release": release.name,
        "checked_against": release.catalog.release,
        "kind": one.start.kind,
        "complete": not one.layer.arguments.is_open,
    }


def _summary(linted: LintResult, problems: Sequence[Problem]) -> Iterator[str]:
    yield from (f"{at}: renamed {old} to {new}" for at, old, new in linted.renames)
    files, errors = len({one.start.at.file.name for one in linted.starts}), _errors(problems)
    yield (
        f"{count(len(linted.starts), 'vLLM start')} in {files} of {count(linted.files, 'file')}: "
        f"{count(errors, 'error')}, {count(len(problems) - errors, 'warning')}"
    )
    if unnamed := [one for one in linted.starts if not one.release.name]:
        newest = unnamed[0].release.catalog.release
        yield f"Checked {count(len(unnamed), 'start')} of no known release against {newest}; see --vllm."
    if linted.not_understood:
        yield f"Not understood, in whole or in part: {first_few(linted.not_understood, 10)}"
