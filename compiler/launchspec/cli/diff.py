"""Compare two launches, git revisions or bundles by their settings, not by the text of their files.

It also says which changes make torch.compile run again. A difference exits 0, unless --exit-code is given or
--preflight does not pass a changed launch.
"""

from __future__ import annotations

import argparse

from launchspec.base.problems import Problem, count_errors
from launchspec.base.rules import Rule
from launchspec.cli.flags import add_set, add_shared, add_toggle, values_to_set
from launchspec.cli.preflight_flags import add_preflight_options, preflight_options
from launchspec.cli.printing.problems import print_problems
from launchspec.cli.printing.results import print_json, print_with_problems
from launchspec.diff.report import Diff, as_json, as_markdown, as_text
from launchspec.diff.run import diff_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "old", metavar="A", help="the old side: a launch, a git revision or range, or a bundle"
    )
    parser.add_argument(
        "new", metavar="B", nargs="?", help="the new side, of the same kind (default: the working tree)"
    )
    parser.add_argument(
        "--as",
        dest="of",
        choices=["launches", "revisions", "bundles"],
        help="the kind of A and B, if their names are ambiguous (default: detect it)",
    )
    add_toggle(parser, "--exit-code", "exit 1 if the two sides differ")
    add_toggle(parser, "--preflight", "show each changed launch's verdict and capacity, before and after")
    add_set(parser)
    add_preflight_options(parser.add_argument_group("options for --preflight"))
    add_shared(parser, "--specs", "--allow-commands")
    add_shared(parser, "--format", choices=["text", "json", "markdown"])


def run(args: argparse.Namespace) -> int:
    try:
        diff = diff_of(
            args.old,
            args.new,
            args.specs,
            of=args.of,
            allow_commands=args.allow_commands,
            needs_all=args.preflight,
        )
        problems: list[Problem] = []
        if args.preflight:
            problems = _print_with_capacity(diff, args)
        elif args.format == "json":
            print_json(as_json(diff))
        else:
            print(_as_prose(diff, args.format))
    except RecursionError:  # a bundle's values may be nested to any depth
        raise Rule.PAST_LIMIT.error("a value is nested too deeply to compare") from None
    return 1 if count_errors(problems) or (args.exit_code and diff.comparison.groups) else 0


def _as_prose(diff: Diff, form: str) -> str:
    return as_markdown(diff) if form == "markdown" else as_text(diff)


def _print_with_capacity(diff: Diff, args: argparse.Namespace) -> list[Problem]:
    # These take long to import, and a plain diff does without them.
    from launchspec.cli.printing.preflight_table import capacity_lines
    from launchspec.diff.capacity import capacities

    rows, problems = capacities(diff, values_to_set(args), preflight_options(args))
    print_problems(problems)
    if args.format == "json":
        print_with_problems(as_json(diff) | {"preflight": [row.to_json() for row in rows]}, problems)
    else:
        print(_as_prose(diff, args.format))
        if rows:
            print("", *capacity_lines(rows, problems, args.format == "markdown"), sep="\n")
    return problems
