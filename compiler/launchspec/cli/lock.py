"""`launchspec lock`: pin each model to a commit, and each image to a digest."""

from __future__ import annotations

import argparse

from launchspec.base.phrases import count
from launchspec.base.problems import Report
from launchspec.cli.flags import add_format, add_specs
from launchspec.cli.printing.problems import print_json, print_problems
from launchspec.lock.run import Change, check_lock, write_lock


def configure(parser: argparse.ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--update", nargs="*", metavar="NAME", help="resolve these models, images or launches anew, or all"
    )
    mode.add_argument("--check", action="store_true", help="fail if the lock does not cover the specs")
    add_specs(parser)
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    report = Report()
    if args.check:
        entries = check_lock(args.specs, args.allow_commands, report)
    else:
        entries = write_lock(args.specs, args.update, args.allow_commands, report)
    print_problems(report.problems)
    if args.format == "json":
        problems = [problem.to_json() for problem in report.problems]
        print_json(
            {"ok": not report.failed, "entries": [one._asdict() for one in entries], "problems": problems}
        )
    elif not report.failed:
        changed = [one for one in entries if one.old != one.new]
        for one in changed:
            print(_described(one))
        held = count(sum(one.new is not None for one in entries), "reference")
        print(f"the lock covers {held}{'; next: launchspec generate' * bool(changed)}")
    return int(report.failed)


def _described(change: Change) -> str:
    old, new = (one and one.removeprefix("sha256:")[:12] for one in (change.old, change.new))
    if old and new:
        return f"moved {change.name}: {old} -> {new}"
    return f"locked {change.name}: {new}" if new else f"removed {change.name}"
