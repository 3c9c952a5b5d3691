"""`launchspec generate`: write the output, check it for drift, or regenerate on each save."""

from __future__ import annotations

import argparse
import gc
import os
import sys
import time
from collections.abc import Callable, Sequence

from launchspec.base.phrases import count
from launchspec.base.problems import Problem, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import Folder, Source
from launchspec.cli.flags import add_format, add_out, add_specs, add_strict
from launchspec.cli.printing.problems import print_json, print_problems, with_warnings
from launchspec.pipeline.compile import compile_project
from launchspec.pipeline.load.recording_source import RecordingSource
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.write.compare import compare
from launchspec.pipeline.write.ownership import MARKER

POLL_SECONDS = 0.2
_MAX_LISTED = 20


class _WatchedFolder(Folder):
    """A specs folder that knows when what was read has changed, also by a save during the run."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._listings: dict[str, list[str]] = {}
        self._stamps: dict[str, object] = {}

    def files(self, under: str = "") -> list[str]:
        self._listings[under] = super().files(under)
        return self._listings[under]

    def read(self, path: str) -> SourceFile:
        self._stamps[path] = self._stamp(path)
        return super().read(path)

    def _stamp(self, path: str) -> object:
        try:
            status = os.stat(os.path.join(self.name, path))
        except (OSError, ValueError):
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    def has_changed(self) -> bool:
        try:
            relisted = any(Folder.files(self, under) != files for under, files in self._listings.items())
        except OSError:
            return True
        return relisted or any(self._stamp(path) != stamp for path, stamp in self._stamps.items())


def watch(specs: str, generate: Callable[[Source], int]) -> int:
    """Call `generate` now and after each change to what it read, until interrupted."""
    while True:
        folder = _WatchedFolder(specs)
        try:
            generate(folder)
        except SpecError as error:
            print_problems(error.problems)
        gc.collect()
        print(f"watching {specs}; Ctrl-C stops", file=sys.stderr, flush=True)
        while not folder.has_changed():
            time.sleep(POLL_SECONDS)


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
    from launchspec.pipeline.write.git_tracking import checkout_of, untracked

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
        from launchspec.cli.printing.drift import print_drift

        print_drift(comparison, args, problems)
    elif all(problem.severity == "warning" for problem in problems):
        print(f"verified {count(comparison.total, 'file')} in {args.out}")
    return 1 if comparison.drift else 0


def _write(outputs: list[Output], warnings: Sequence[Problem], args: argparse.Namespace) -> int:
    from launchspec.pipeline.write.update import update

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
