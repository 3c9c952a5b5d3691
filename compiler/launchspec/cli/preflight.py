"""`launchspec preflight`: vLLM's own start-up, with no GPU."""

from __future__ import annotations

import argparse
import sys

from launchspec.base.problems import Report
from launchspec.base.rules import Rule
from launchspec.cli.flags import add_format, add_specs, add_strict, switch_setting, whole_number
from launchspec.cli.printing.memory_table import as_markdown, as_text
from launchspec.cli.printing.problems import print_json, print_problems
from launchspec.preflight.dry_runner import Options
from launchspec.preflight.run import cases_of, chosen_launches, preflight


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("launches", nargs="*", metavar="LAUNCH", help="a name or a pattern (default: all)")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a switch or a start-time variable; empty is off",
    )
    parser.add_argument("--each-switch", action="store_true", help="also try each choice of each switch")
    add_preflight_options(parser)
    add_specs(parser)
    add_strict(parser)
    add_format(parser, "markdown")


def add_preflight_options(parser: argparse._ActionsContainer) -> None:
    """The flags that say how preflight runs, which `bundle` has too."""
    parser.add_argument("--python", help="a Python that has vLLM, such as a fork's (default: build one)")
    parser.add_argument("--trust-remote-code", action="store_true", help="run a model's own code here")
    parser.add_argument(
        "--timeout",
        type=whole_number(most=86400),
        default=Options().timeout,
        metavar="SECONDS",
        help="for one launch (default: %(default)s)",
    )
    parser.add_argument(
        "--jobs", type=whole_number(), metavar="N", help="at once (default: one for each core)"
    )
    parser.add_argument("--refresh", action="store_true", help="use no remembered verdict or hub file")


def options_of(args: argparse.Namespace) -> Options:
    return Options(args.python, args.trust_remote_code, args.timeout, args.jobs, args.refresh)


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(args: argparse.Namespace) -> int:
    report = Report()
    given = dict(map(switch_setting, args.set))
    launches = chosen_launches(args.specs, args.launches, args.allow_commands, report)
    results = preflight(
        cases_of(launches, given, args.each_switch), args.specs, options_of(args), report, progress
    )
    problems = report.problems
    if args.strict and problems and not report.failed:
        problems.append(Rule.STRICT.problem("--strict refuses a warning"))
    print_problems(problems)
    if args.format == "json":
        rows = [result.to_json() for result in results]
        print_json({"launches": rows, "problems": [problem.to_json() for problem in problems]})
    elif args.format == "markdown":
        print("\n".join(as_markdown(results, problems)))
    else:
        print("\n" * bool(problems), end="", file=sys.stderr, flush=True)
        print("\n".join(as_text(results)))
    return int(any(problem.severity == "error" for problem in problems))
