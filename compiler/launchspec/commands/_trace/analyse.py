"""`launchspec trace report` and `launchspec trace size`: a trace's statistics, and its cache sizes."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from launchspec._preconditions import require_extra
from launchspec._rules import Rule
from launchspec.analysis import units
from launchspec.commands._flags import add_format, whole_number
from launchspec.commands.reporting import print_json
from launchspec.write.atomic import replace_file

if TYPE_CHECKING:
    from launchspec.analysis.model import Trace
    from launchspec.analysis.sizing import Sizing

POLICIES = ("lru", "lfu", "static", "seeded", "belady")

# Curves replay LFU and Belady once for each size; a single answer can afford a longer stream.
_CURVE_LOOKUPS, _ANSWER_LOOKUPS = 4_000_000, 30_000_000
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
        help=f"sample a longer trace (default: {_CURVE_LOOKUPS} for curves, else {_ANSWER_LOOKUPS})",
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
    require_extra("trace", "numpy")
    from launchspec.analysis.read import read_trace
    from launchspec.analysis.statistics import count_by_label, full_report
    from launchspec.analysis.text import describe, statistics_table

    page = args.output
    if not page and args.format == "text":
        page = args.trace / "report.html" if args.trace.is_dir() else Path(f"{args.trace.stem}.html")
    trace = read_trace(args.trace, args.experts)
    loads = count_by_label(trace)
    if page:
        from launchspec.analysis.page import MARK, render_page

        _refuse_to_overwrite(page, MARK)
        curves = _sizing(trace, args, _CURVE_LOOKUPS).curves(list(POLICIES))
        replace_file(page, render_page(trace, loads, curves).encode(errors="replace"))
    if args.format == "json":
        print_json({**full_report(trace, loads), "notes": trace.notes})
    else:
        print(*describe(trace, loads), "", *statistics_table(trace, loads), "", f"Wrote {page}", sep="\n")
    return 0


def size(args: argparse.Namespace) -> int:
    require_extra("trace", "numpy", "numba")
    from launchspec.analysis import overlay, text
    from launchspec.analysis.read import read_trace

    has_goal = args.budget is not None or args.target is not None
    if args.overlay:
        if not has_goal:
            raise Rule.USAGE.error("--overlay needs --budget or --target")
        overlay.check_path(args.overlay)
        _refuse_to_overwrite(args.overlay, overlay.MARK)
    target = None if args.target is None else units.parse_rate(args.target)
    sizing = _sizing(
        read_trace(args.trace, args.experts), args, _ANSWER_LOOKUPS if has_goal else _CURVE_LOOKUPS
    )
    if not has_goal:
        result = sizing.curves([args.policy] if args.policy else list(POLICIES), args.format == "json")
    elif target:
        result = sizing.for_target(args.policy or "lru", target)
    else:
        budget = units.parse_budget(
            args.budget, sizing.layer_sizes.tolist(), sizing.trace.experts, sizing.in_bytes
        )
        result = sizing.for_budget(args.policy or "lru", budget)
    if args.overlay:
        replace_file(args.overlay, overlay.render_overlay(args.overlay.stem, sizing.trace, result).encode())
    if args.format == "json":
        print_json(result)
    else:
        print(*(text.answer_table(result) if has_goal else text.curve_tables(result)), sep="\n")
        if args.overlay:
            print(f"\nWrote {args.overlay}; add {args.overlay.stem} to a launch's overlays")
    return 0


def _sizing(trace: Trace, args: argparse.Namespace, max_lookups: int) -> Sizing:
    require_extra("trace", "numba")
    from launchspec.analysis.sizing import Sizing

    expert_bytes = (
        None if args.expert_bytes is None else units.parse_bytes(args.expert_bytes, "--expert-bytes")
    )
    bandwidth = None if args.bandwidth is None else units.parse_bandwidth(args.bandwidth)
    return Sizing(trace, args.max_lookups or max_lookups, expert_bytes, bandwidth)


def _refuse_to_overwrite(path: Path, mark: str) -> None:
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(400)
        if start and mark.encode() not in start:
            raise Rule.FILE_IN_THE_WAY.error(
                f"{path} exists, and this command did not write it", hint="choose another name"
            )
