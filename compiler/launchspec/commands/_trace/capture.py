"""`launchspec trace capture`: run a trace's prompts and record the experts used."""

from __future__ import annotations

import argparse
from pathlib import Path

from launchspec.analysis._capture import capture_trace
from launchspec.commands._flags import add_format, add_out, add_specs_folder
from launchspec.commands.reporting import print_json
from launchspec_runtime.trace.table import SOURCES


def configure(parser: argparse.ArgumentParser) -> None:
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


def run(args: argparse.Namespace) -> int:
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
        from launchspec.analysis.text import describe

        print(*describe(trace, loads), f"Wrote {folder}; next: launchspec trace report {folder}", sep="\n")
    return 0
