"""Check the scripts, manifests, units and other files that start vLLM, with no specs and no vLLM.

It runs nothing from the files, and changes them only with --fix. Exits 1 if it finds an error, or if
--fix has to leave a replaced name as it is.
"""

from __future__ import annotations

import argparse
import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from launchspec.base.phrases import count, first_few
from launchspec.base.problems import Problem, count_errors, suggest
from launchspec.base.rules import FINDINGS, Rule, with_strict_refusal
from launchspec.base.secrets import mask
from launchspec.base.source import Folder
from launchspec.catalog.fetch import with_fetching
from launchspec.catalog.known_releases import KnownReleases
from launchspec.cli.flags import add_repeatable, add_shared, add_toggle
from launchspec.cli.preflight_flags import add_preflight_options, preflight_options
from launchspec.cli.printing.problems import print_problems
from launchspec.cli.printing.results import print_json, print_progress
from launchspec.cli.printing.sarif import as_sarif
from launchspec.lint.checks import CheckedStart, LintOptions
from launchspec.lint.metrics import CheckedMetrics
from launchspec.lint.model_configs import read_model_configs
from launchspec.lint.run import LintResult, lint

_ALLOWED = FINDINGS | set(
    map(
        str,
        (
            Rule.NOT_UNDERSTOOD,
            Rule.LOST_ARGUMENTS,
            Rule.UNKNOWN_METRIC,
            Rule.DEPRECATED_METRIC,
            Rule.SERVICE_LINK,
            Rule.LOGGED_FAILURE,
        ),
    )
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a file or a log of vLLM, a folder to search, or - for standard input",
    )
    parser.add_argument(
        "--vllm",
        metavar="RELEASE",
        help="the vLLM release or catalog file to check against (default: the image's tag, else the newest)",
    )
    add_shared(parser, "--specs", help="the folder in which `catalog add` stores releases (default: specs)")
    add_toggle(parser, "--fix", "rename replaced flags, keys, variables and metrics, where safe")
    add_repeatable(parser, "--allow", "RULE", "silence this rule")
    add_repeatable(parser, "--extra", "NAME", "accept a fork's flag, variable or metric; * is a wildcard")
    add_toggle(
        parser, "--known-kinds", "skip files of unrecognised type, even when named on the command line"
    )
    add_repeatable(
        parser, "--model-config", "NAME=PATH", "the config.json, or its folder, of a model on a volume"
    )
    add_shared(parser, "--strict")
    add_shared(parser, "--format", choices=["text", "json", "sarif"])
    group = parser.add_argument_group("preflight")
    add_toggle(
        group,
        "--preflight",
        "also run vLLM's own start-up for each start; needs --gpu, unless a log names it",
    )
    group.add_argument("--gpu", metavar="NAME", help="the GPU that --preflight assumes, such as H100")
    add_preflight_options(group)


def run(args: argparse.Namespace) -> int:
    if args.gpu is not None and not args.preflight:
        raise Rule.USAGE.error("--preflight and --gpu go together", hint="write --preflight --gpu H100")
    for name in set(args.allow) - _ALLOWED:
        raise Rule.BAD_ALLOW.error(f'--allow cannot silence "{name}"', hint=suggest(name, _ALLOWED))
    specs = Folder(args.specs)
    known = with_fetching(specs, print_progress) if args.preflight else KnownReleases(specs)
    if catalog := None if args.vllm is None else known.choose(args.vllm):
        known = known.with_catalog(catalog)
    options = LintOptions(
        catalog, args.gpu, args.extra, frozenset(args.allow), known, read_model_configs(args.model_config)
    )
    linted = lint(args.paths, options, args.fix, args.known_kinds, only_findings=not args.preflight)
    launches, table, found = _preflight(linted, args) if args.preflight else ({}, [], [])
    problems = [*linted.problems, *found]
    if args.strict and problems and not count_errors(problems):
        problems = with_strict_refusal(problems)
    # A long list is cut short, so errors go first.
    print_problems(sorted(problems, key=lambda problem: problem.severity != "error"), joins_files=True)
    if args.format == "json":
        print_json(_as_json(linted, problems) | launches)
    elif args.format == "sarif":
        print_json(as_sarif(problems))
    else:
        print("\n" * bool(problems), end="", file=sys.stderr, flush=True)
        print("\n".join([*table, *_summary(linted, problems)]))
    return 1 if count_errors(problems) or linted.not_fixed else 0


def _preflight(
    linted: LintResult, args: argparse.Namespace
) -> tuple[dict[str, Any], list[str], list[Problem]]:
    """Run preflight on the starts. Return its results as JSON and as lines of text, and its problems."""
    # These take long to import, and most runs do without them.
    from launchspec.cli.printing.preflight_table import as_text
    from launchspec.lint.preflight import preflight_starts

    results, problems = preflight_starts(linted, preflight_options(args))
    table = [*as_text(results), ""] if results else []
    return {"launches": [result.to_json() for result in results]}, table, problems


def _as_json(linted: LintResult, problems: Sequence[Problem]) -> dict[str, Any]:
    return {
        "found": list(map(_start_as_json, linted.starts)),
        "metrics": list(map(_metrics_as_json, linted.metrics)),
        "problems": [problem.to_json() for problem in problems],
        "fixed": [
            {"file": at.file.name, "line": at.line, "old": old, "new": new} for at, old, new in linted.renames
        ],
        "not_fixed": [
            {"file": at.file.name, "line": at.line, "old": old, "reason": reason}
            for at, old, reason in linted.not_fixed
        ],
        "not_understood": linted.not_understood,
    }


def _start_as_json(checked: CheckedStart) -> dict[str, Any]:
    at, release = checked.start.at, checked.release
    return {
        "file": at.file.name,
        "line": at.line,
        "release": release.name,
        "checked_against": release.catalog.release,
        "kind": checked.start.kind,
        "complete": not checked.layer.arguments.is_incomplete,
    } | _details(checked)


def _details(checked: CheckedStart) -> dict[str, Any]:
    if checked.start.kind == "log":
        return {"arguments": _logged_arguments(checked), "gpu": checked.start.card}
    return {"object": name} if (name := checked.start.pod and checked.start.pod.object_name) else {}


def _logged_arguments(checked: CheckedStart) -> list[str]:
    words = [word.text for word in checked.start.words]
    words = [word.replace("_", "-") if word.startswith("--") else word for word in words]
    return words[1:] if words[:1] == ["--model"] else words


def _log_line(checked: CheckedStart) -> str:
    release, card = checked.release.name or "of an unknown release", checked.start.card
    words = _logged_arguments(checked)
    command = shlex.join(["vllm", "serve", *words]) if words else "the log does not give its arguments"
    return mask(f"{checked.start.at.file.name}: vLLM {release}{f' on {card}' if card else ''}: {command}")


def _metrics_as_json(checked: CheckedMetrics) -> dict[str, Any]:
    return {
        "file": checked.source.file.name,
        "release": checked.release.name,
        "checked_against": checked.release.catalog.release,
        "names": sorted({use.name for use in checked.uses}),
    }


def _summary(linted: LintResult, problems: Sequence[Problem]) -> Iterator[str]:
    logs = [checked for checked in linted.starts if checked.start.kind == "log"]
    yield from map(_log_line, logs)
    if len(logs) == linted.files > 0:
        yield from [] if problems else ["It started, and the log shows no failure."]
        return
    yield from (f"{at}: renamed {old} to {new}" for at, old, new in linted.renames)
    yield from (f"{at}: did not rename {old}: {reason}" for at, old, reason in linted.not_fixed)
    files, errors = len({checked.start.at.file.name for checked in linted.starts}), count_errors(problems)
    found = f"{count(len(linted.starts), 'vLLM start')} in {files} of {count(linted.files, 'file')}"
    if names := {use.name for checked in linted.metrics for use in checked.uses}:
        metrics = f"{count(len(names), 'vLLM metric')} in {len(linted.metrics)}"
        found = f"{found}, {metrics}" if linted.starts else f"{metrics} of {count(linted.files, 'file')}"
    yield f"{found}: {count(errors, 'error')}, {count(len(problems) - errors, 'warning')}"
    if places := [str(one.start.at) for one in linted.starts if one.layer.arguments.is_incomplete]:
        listed = first_few(places, 3)
        yield f"{count(len(places), 'start')} incomplete, since lint cannot read every argument: {listed}"
    if unnamed := [checked for checked in linted.starts if not checked.release.name]:
        newest = unnamed[0].release.catalog.release
        yield f"Checked {count(len(unnamed), 'start')} of no known release against {newest}; see --vllm."
    if unpinned := [checked.release for checked in linted.metrics if not checked.release.name]:
        newest = unpinned[0].catalog.release
        yield f"Checked the metrics in {count(len(unpinned), 'file')} against {newest}; see --vllm."
    if linted.not_understood:
        yield "Not understood, in whole or in part (--allow not-understood accepts that):"
        yield "  " + first_few(linted.not_understood, 10, "\n  ")
