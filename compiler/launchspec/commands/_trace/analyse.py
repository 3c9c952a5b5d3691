"""`launchspec trace report` and `launchspec trace size`: a trace's statistics, and its cache sizes."""

from __future__ import annotations

import argparse
from pathlib import Path

from launchspec._procedures.trace import (
    ANSWER_LOOKUPS,
    CURVE_LOOKUPS,
    POLICIES,
    TraceInput,
    report_trace,
    size_cache,
)
from launchspec.commands._flags import add_format, whole_number
from launchspec.commands.reporting import print_json

_COUNT = whole_number(most=10**9)


def _add_trace(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "trace", type=Path, metavar="TRACE", help="a capture's folder, an NPZ of routes, or a route_trace CSV"
    )
    add("--expert-bytes", metavar="SIZE", help="one expert's size, such as 9MiB (default: the trace's)")
    add("--bandwidth", metavar="SPEED", help="the link to the GPU, such as 25GB/s, for transfer times")
    add("--experts", type=_COUNT, metavar="N", help="experts in a layer, for an NPZ that has no report")
    add(
        "--max-lookups",
        type=_COUNT,
        metavar="N",
        help=f"sample a longer trace (default: {CURVE_LOOKUPS} for curves, else {ANSWER_LOOKUPS})",
    )
    add_format(parser)


def configure_report(parser: argparse.ArgumentParser) -> None:
    _add_trace(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="the page (default: report.html in a capture's folder, else NAME.html here; none with JSON)",
    )


def configure_size(parser: argparse.ArgumentParser) -> None:
    _add_trace(parser)
    add, goal = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add(
        "--policy",
        choices=POLICIES,
        type=str.lower,
        help="default: all for curves, lru for a budget or target",
    )
    goal("--budget", metavar="SIZE", help="the cache's memory, such as 4000MiB, 25%% or 512experts")
    goal("--target", metavar="RATE", help="the decode hit rate to reach, such as 90%%")
    add("--overlay", type=Path, metavar="FILE", help="write the best split as an overlay named after FILE")


def report(args: argparse.Namespace) -> int:
    page = args.output
    if not page and args.format == "text":
        page = args.trace / "report.html" if args.trace.is_dir() else Path(f"{args.trace.stem}.html")
    trace, loads = report_trace(_given(args), page)
    # These need numpy, which the call above has asked for.
    from launchspec.analysis.statistics import full_report
    from launchspec.analysis.text import describe, statistics_table

    if args.format == "json":
        print_json({**full_report(trace, loads), "notes": trace.notes})
    else:
        print(*describe(trace, loads), "", *statistics_table(trace, loads), "", f"Wrote {page}", sep="\n")
    return 0


def size(args: argparse.Namespace) -> int:
    result = size_cache(
        _given(args),
        policy=args.policy,
        budget=args.budget,
        target=args.target,
        overlay=args.overlay,
        every_size=args.format == "json",
    )
    if args.format == "json":
        print_json(result)
        return 0
    from launchspec.analysis.text import answer_table, curve_tables

    has_goal = args.budget is not None or args.target is not None
    print(*(answer_table if has_goal else curve_tables)(result), sep="\n")
    if args.overlay:
        print(f"\nWrote {args.overlay}; add {args.overlay.stem} to a launch's overlays")
    return 0


def _given(args: argparse.Namespace) -> TraceInput:
    return TraceInput(args.trace, args.experts, args.expert_bytes, args.bandwidth, args.max_lookups)
