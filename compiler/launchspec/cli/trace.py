"""Capture the experts that a mixture-of-experts model uses for each token, and size an expert cache."""

from __future__ import annotations

import argparse
from pathlib import Path

from launchspec.cli.flags import add_number, add_shared, add_toggle, keywords
from launchspec.cli.parser import add_actions
from launchspec.cli.printing.results import print_json
from launchspec.trace.capture import capture_trace
from launchspec.trace.run import ANSWER_LOOKUPS, CURVE_LOOKUPS, POLICIES, TraceInput, report_trace, size_cache
from launchspec_runtime.trace.table import SOURCES

_MAX_COUNT = 10**9


def configure(parser: argparse.ArgumentParser) -> None:
    add = add_actions(parser)
    _configure_capture(add("capture", _capture, "run a trace's prompts, and record the experts used"))
    _configure_report(add("report", _report, "print a trace's statistics, and write an HTML report"))
    _configure_size(add("size", _size, "compute the hit rate of an expert cache at each size"))


def _configure_capture(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "name",
        nargs="?",
        metavar="NAME",
        help="the name of a trace spec, or the path of its generated table (default: the only trace)",
    )
    add("-o", "--output", type=Path, metavar="DIR", help="the folder to write (default: traces/NAME)")
    add("--source", choices=SOURCES, help="the engine that runs the model (default: the spec's)")
    add("--url", help="a running vLLM server, such as http://127.0.0.1:8000; implies --source server")
    add("--model", help="load the model from here, such as a local folder (default: the launch's model)")
    add(
        "--fixture",
        type=Path,
        metavar="FILE",
        help="read the prompts from this JSONL file instead of the spec",
    )
    add_toggle(parser, "--keep-text", "store each prompt and its output tokens in the report")
    add_toggle(parser, "--ignore-pins", "run even if package versions differ from the spec's pins")
    add_toggle(parser, "--restart", "replace an earlier capture in the folder instead of resuming it")
    add_shared(parser, "--specs", help="the folder of specs, which has the trace's fixture (default: specs)")
    add_shared(parser, "--out")


def _capture(args: argparse.Namespace) -> int:
    """Run the prompts of a `kind: trace` spec, and record the experts used for each token and layer.

    It writes the routes and a report to a folder. Running it again resumes an interrupted capture.
    """
    options = keywords(args, "source", "model", "fixture", "keep_text", "ignore_pins", "restart")
    folder, trace, loads, report = capture_trace(
        args.name, args.specs, args.out, folder=args.output, url=args.url or "", **options
    )
    if args.format == "json":
        print_json(report)
    else:
        from launchspec.trace.text_report import describe

        print(*describe(trace, loads), f"Wrote {folder}; next: launchspec trace report {folder}", sep="\n")
    return 0


def _add_trace_input(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "trace",
        type=Path,
        metavar="TRACE",
        help="a capture's folder, an NPZ file of routes, or a route_trace CSV",
    )
    add("--expert-bytes", metavar="SIZE", help="the size of one expert, such as 9MiB (default: the trace's)")
    add("--bandwidth", metavar="SPEED", help="add transfer times for a GPU link this fast, such as 25GB/s")
    add_number(
        parser, "--experts", "the number of experts per layer, for an NPZ with no report", most=_MAX_COUNT
    )
    defaults = f"{CURVE_LOOKUPS} for curves, {ANSWER_LOOKUPS} for --budget or --target"
    meaning = f"sample a trace that has more cache lookups than this (default: {defaults})"
    add_number(parser, "--max-lookups", meaning, most=_MAX_COUNT)


def _configure_report(parser: argparse.ArgumentParser) -> None:
    _add_trace_input(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="the HTML file to write (default: report.html in a capture's folder, else NAME.html in the "
        "current folder; none with --format json)",
    )


def _configure_size(parser: argparse.ArgumentParser) -> None:
    _add_trace_input(parser)
    add, goal = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add(
        "--policy",
        choices=POLICIES,
        type=str.lower,
        help="the cache's eviction policy (default: all for curves, lru for --budget or --target)",
    )
    goal(
        "--budget",
        metavar="SIZE",
        help="find the hit rate for this size, such as 4000MiB, 25%% or 512experts",
    )
    goal("--target", metavar="RATE", help="find the smallest cache with this decode hit rate, such as 90%%")
    add(
        "--overlay",
        type=Path,
        metavar="FILE",
        help="write the best slots per layer to this file, as an overlay spec",
    )


def _report(args: argparse.Namespace) -> int:
    """Print a trace's routing statistics, and write an HTML page with heat maps and cache hit-rate curves."""
    page = args.output
    if not page and args.format == "text":
        page = args.trace / "report.html" if args.trace.is_dir() else Path(f"{args.trace.stem}.html")
    trace, loads = report_trace(_trace_input(args), page)
    # These need numpy, and the call above has checked that it is installed.
    from launchspec.trace.statistics import full_report
    from launchspec.trace.text_report import describe, statistics_table

    if args.format == "json":
        print_json({**full_report(trace, loads), "notes": trace.notes})
    else:
        print(*describe(trace, loads), "", *statistics_table(loads), "", f"Wrote {page}", sep="\n")
    return 0


def _size(args: argparse.Namespace) -> int:
    """Replay a trace through an expert cache, and print the hit rate at each size.

    With --budget or --target it gives one size, for a shared cache and for the best split between layers.
    """
    options = keywords(args, "policy", "budget", "target", "overlay")
    result = size_cache(_trace_input(args), every_size=args.format == "json", **options)
    if args.format == "json":
        print_json(result)
        return 0
    from launchspec.trace.text_report import answer_table, curve_tables

    has_goal = args.budget is not None or args.target is not None
    print(*(answer_table if has_goal else curve_tables)(result), sep="\n")
    if args.overlay:
        print(f"\nWrote {args.overlay}; add {args.overlay.stem} to a launch's overlays")
    return 0


def _trace_input(args: argparse.Namespace) -> TraceInput:
    return TraceInput(args.trace, args.experts, args.expert_bytes, args.bandwidth, args.max_lookups)
