"""`launchspec kernels export`: write FLA folders straight from a kernel_choices.json."""

from __future__ import annotations

import argparse
from pathlib import Path

from launchspec._phrases import count
from launchspec._procedures.kernels.export import export_choices
from launchspec.commands._flags import add_format
from launchspec.commands._warnings import printed_warnings
from launchspec.commands.reporting import print_json

SUMMARY = "write FLA folders straight from a kernel_choices.json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("choices", type=Path, metavar="CHOICES.json")
    parser.add_argument(
        "out", type=Path, metavar="OUT", help="gets NAME/<kernel>.json; other kernels' files there go"
    )
    parser.add_argument(
        "--model",
        required=True,
        action="extend",
        nargs="+",
        metavar="REPO=NAME",
        help="a model, and its folder",
    )
    parser.add_argument(
        "--device-class", metavar="CLASS", help="such as rocm:gfx942 (default: the one recorded)"
    )
    parser.add_argument(
        "--fla", metavar="VERSION", help="the image's FLA version (default: the one recorded)"
    )
    parser.add_argument(
        "--unchecked", action="append", default=[], metavar="KERNEL", help="a kernel that is not FLA's own"
    )
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    removed: list[Path] = []
    with printed_warnings() as warnings:
        choices = export_choices(
            args.choices,
            args.out,
            args.model,
            warnings,
            device_class=args.device_class,
            fla=args.fla,
            unchecked=args.unchecked,
            on_remove=removed.append,
        )
    rows = [
        {"repo": c.repo, "revision": c.revision, "name": c.model, "kernels": len(c.kernels)} for c in choices
    ]
    if args.format == "json":
        result = {"device_class": choices[0].device, "fla": choices[0].fla, "models": rows}
        print_json({**result, "removed": list(map(str, removed))} if removed else result)
    else:
        for choice in choices:
            source = f"{choice.repo}@{choice.revision}" if choice.revision else choice.repo
            print(f"{source} -> {args.out / choice.model}: {count(len(choice.kernels), 'kernel')}")
        for path in removed:
            print(f"removed {path}")
    return 0
