"""`launchspec generate`: write the output, or compare it with a fresh generation."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence

from launchspec._phrases import count
from launchspec._rules import Rule
from launchspec.commands._flags import add_format, add_out, add_specs, add_strict
from launchspec.commands._warnings import with_warnings
from launchspec.commands.reporting import print_json, print_problems
from launchspec.diagnostics import Problem, SpecError
from launchspec.load.recording import RecordingSource
from launchspec.load.source import Folder, Source
from launchspec.pipeline import compile_project
from launchspec.render.output import Output
from launchspec.write.compare import compare
from launchspec.write.ownership import MARKER

_MAX_LISTED = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_specs(parser)
    add_strict(parser)
    add_out(parser)
    add_format(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="write nothing; show drift and exit 1 on any")
    mode.add_argument("--watch", action="store_true", help="generate again whenever an input is saved")
    parser.add_argument(
        "--force", action="store_true", help="take over files that are in the way, and remove every orphan"
    )
    parser.add_argument(
        "--tracked",
        action=argparse.BooleanOptionalAction,
        help="exit 1 unless git tracks every input and output (default: with --check in a pre-commit hook)",
    )


def run(args: argparse.Namespace) -> int:
    specs, out = os.path.realpath(args.specs), os.path.realpath(args.out)
    if os.path.commonpath([specs, out]) == specs:
        raise Rule.USAGE.error(
            f"the output folder {args.out} is inside the specs folder {args.specs}",
            hint="generated YAML would be read as specs; keep the two side by side",
        )
    if args.watch:
        from launchspec.commands.watch import watch

        return watch(args.specs, lambda source: _generate(source, args))
    return _generate(Folder(args.specs), args)


def _generate(source: Source, args: argparse.Namespace) -> int:
    recording = RecordingSource(source)
    project, outputs = compile_project(recording, args.allow_commands, strict=args.strict)
    untracked = _untracked(recording, outputs, args)
    problems = [*project.warnings, *untracked]
    print_problems(problems)
    status = (_check if args.check else _write)(outputs, problems, args)
    return 1 if any(problem.severity == "error" for problem in untracked) else status


def _untracked(source: RecordingSource, outputs: list[Output], args: argparse.Namespace) -> list[Problem]:
    asked = args.tracked
    # pre-commit sets the first, and git the second for the hooks of a commit.
    in_hook = args.check and any(map(os.environ.get, ("PRE_COMMIT", "GIT_INDEX_FILE")))
    if not (in_hook if asked is None else asked):
        return []
    from launchspec.write._tracking import checkout_of, untracked

    try:
        checkout = checkout_of(args.out)
    except SpecError:
        if asked:
            raise
        return []
    return untracked(checkout, source, outputs, args.out)


def _check(outputs: list[Output], problems: Sequence[Problem], args: argparse.Namespace) -> int:
    comparison = compare(outputs, args.out)
    if comparison.drift or args.format == "json":
        from launchspec.commands.drift import print_drift

        print_drift(comparison, args, problems)
    elif all(problem.severity == "warning" for problem in problems):
        print(f"verified {count(comparison.total, 'file')} in {args.out}")
    return 1 if comparison.drift else 0


def _write(outputs: list[Output], warnings: Sequence[Problem], args: argparse.Namespace) -> int:
    from launchspec.write.update import update

    comparison = update(outputs, args.out, args.force, specs=os.fspath(args.specs))
    changes = [drift for drift in comparison.drift if not drift.path.endswith(f"/{MARKER}")]
    written = [drift.path for drift in changes if drift.output]
    removed = [drift.path for drift in changes if not drift.output]
    unchanged = comparison.total - len(written)
    if args.format == "json":
        print_json(with_warnings({"written": written, "removed": removed, "unchanged": unchanged}, warnings))
        return 0
    for verb, paths in ("wrote", written), ("removed", removed):
        for path in paths[:_MAX_LISTED]:
            print(f"{verb} {os.path.join(args.out, path)}")
        if len(paths) > _MAX_LISTED:
            print(f"{verb} {len(paths) - _MAX_LISTED} more")
    print(f"{count(len(written), 'file')} written, {len(removed)} removed, {unchanged} unchanged", flush=True)
    return 0
