"""`launchspec trace`: capture MoE routing, report on it and size an expert cache."""

from __future__ import annotations

import argparse
from pathlib import Path

from launchspec.cli.flags import add_format, add_out, add_specs_folder, whole_number
from launchspec.cli.parser import Action, Actions
from launchspec.cli.printing.problems import print_json
from launchspec.trace.capture import capture_trace
from launchspec.trace.run import ANSWER_LOOKUPS, CURVE_LOOKUPS, POLICIES, TraceInput, report_trace, size_cache
from launchspec_runtime.trace.table import SOURCES

_COUNT = whole_number(most=10**9)


def _configure_capture(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", metavar="NAME", help="a trace, or its table's path (default: the only one)")
    add("-o", "--output", type=Path, metavar="DIR", help="the capture's folder (default: traces/NAME)")
    add("--source", choices=SOURCES, help="what runs the model (default: the spec's)")
    add("--url", help="a running vLLM server, such as http://127.0.0.1:8000; implies --source server")
    add("--model", help="another place for the launch's model, such as a local folder")
    add("--fixture", type=Path, metavar="FILE", help="a JSONL fixture in place of the spec's prompts")
    add("--keep-text", action="store_true", help="put each prompt and its output tokens in the report")
    add("--ignore-pins", action="store_true", help="run on other versions than the spec pins")
    add("--restart", action="store_true", help="replace an earlier capture in the folder, finished or not")
    add_specs_folder(parser, "where the spec's fixture is found")
    add_out(parser)
    add_format(parser)


def _capture(args: argparse.Namespace) -> int:
    folder, trace, loads, report = capture_trace(
        args.name,
        args.specs,
        args.out,
        folder=args.output,
        source=args.source,
        url=args.url or "",
        model=args.model,
        fixture=args.fixture,
        keep_text=args.keep_text,
        ignore_pins=args.ignore_pins,
        restart=args.restart,
    )
    if args.format == "json":
        print_json(report)
    else:
        from launchspec.trace.text_report import describe

        print(*describe(trace, loads), f"Wrote {folder}; next: launchspec trace report {folder}", sep="\n")
    return 0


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


def _configure_report(parser: argparse.ArgumentParser) -> None:
    _add_trace(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="the page (default: report.html in a capture's folder, else NAME.html here; none with JSON)",
    )


def _configure_size(parser: argparse.ArgumentParser) -> None:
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


def _report(args: argparse.Namespace) -> int:
    page = args.output
    if not page and args.format == "text":
        page = args.trace / "report.html" if args.trace.is_dir() else Path(f"{args.trace.stem}.html")
    trace, loads = report_trace(_given(args), page)
    # These need numpy, which the call above has asked for.
    from launchspec.trace.statistics import full_report
    from launchspec.trace.text_report import describe, statistics_table

    if args.format == "json":
        print_json({**full_report(trace, loads), "notes": trace.notes})
    else:
        print(*describe(trace, loads), "", *statistics_table(trace, loads), "", f"Wrote {page}", sep="\n")
    return 0


def _size(args: argparse.Namespace) -> int:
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
    from launchspec.trace.text_report import answer_table, curve_tables

    has_goal = args.budget is not None or args.target is not None
    print(*(answer_table if has_goal else curve_tables)(result), sep="\n")
    if args.overlay:
        print(f"\nWrote {args.overlay}; add {args.overlay.stem} to a launch's overlays")
    return 0


def _given(args: argparse.Namespace) -> TraceInput:
    return TraceInput(args.trace, args.experts, args.expert_bytes, args.bandwidth, args.max_lookups)


_ACTIONS = Actions(
    capture=Action("run a trace's prompts and record the experts used", _configure_capture, _capture),
    report=Action("a trace's statistics, and an HTML page", _configure_report, _report),
    size=Action("hit rate against the size of an expert cache", _configure_size, _size),
)
configure, run = _ACTIONS.configure, _ACTIONS.run
