"""Print how the generated files differ from the specs, for `generate --check` and `bundle`."""

from __future__ import annotations

import argparse
import os
import shlex
from collections.abc import Sequence

from launchspec.base.problems import Problem, count_errors
from launchspec.cli.printing.problems import annotate, print_problems
from launchspec.cli.printing.results import print_with_warnings
from launchspec.pipeline.write.compare import Comparison
from launchspec.pipeline.write.drift_report import Description, describe_drift, folder_options
from launchspec.pipeline.write.removal_guard import accidental_removals

_MAX_DIFFS = 40
_MAX_DIFF_LINES = 60


def print_drift(comparison: Comparison, args: argparse.Namespace, warnings: Sequence[Problem] = ()) -> None:
    """Print each file that has drifted, and annotate its spec. JSON output includes `warnings`."""
    as_json, fix = args.format == "json", _fix_command(comparison, args)
    findings = []
    for number, drift in enumerate(comparison.drift):
        found = describe_drift(drift, args.out, with_diff=as_json or number < _MAX_DIFFS)
        findings.append(found._asdict())
        if number < _MAX_DIFFS:
            message = "\n".join([f"{found.path}: {found.reason}", *found.diff[:20], f"Run: {fix}"])
            annotate("error", message, drift.output.origin if drift.output else None)
        if not as_json:
            _print_file(found)
    causes = accidental_removals(comparison, args.specs, args.out)
    print_problems(causes)
    if as_json:
        ok = not findings and not count_errors(warnings)
        print_with_warnings({"ok": ok, "files": comparison.total, "drift": findings}, [*warnings, *causes])
    elif causes:
        print(f"{len(findings)} out of date. To fix: remove the cause that the error names.")
    else:
        print(f"{len(findings)} out of date. To fix: run `{fix}` and commit the result.")
        print("That overwrites any hand edit in a generated file: make the edit in the spec instead.")


def _print_file(found: Description) -> None:
    path, state, reason, spec, diff = found
    print(f"{state}: {path}{f' (from {spec})' if spec else ''}: {reason}")
    if len(diff) > _MAX_DIFF_LINES:
        diff = [*diff[:_MAX_DIFF_LINES], f"... and {len(diff) - _MAX_DIFF_LINES} more lines"]
    if diff:
        print("\n".join(diff), end="\n\n")


def _fix_command(comparison: Comparison, args: argparse.Namespace) -> str:
    words = folder_options(args.specs, args.out)
    if args.allow_commands:
        words.append("--allow-commands")
    if any(drift.state == "foreign" for drift in comparison.drift):
        words.append("--force")
    if not words and "MAKELEVEL" in os.environ:
        return "make generate"
    return shlex.join(["launchspec", "generate", *words])
