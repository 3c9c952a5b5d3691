"""`launchspec catalog`: list the known vLLM releases, or build a catalog of another."""

from __future__ import annotations

import argparse
import sys

from launchspec._cataloguing import build_catalog
from launchspec.catalog.store import SECTIONS, built_in, read_history
from launchspec.commands._flags import add_format
from launchspec.commands.reporting import print_json
from launchspec.load.source import read_file


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    listing = actions.add_parser("list", help="the releases of the built-in catalog, or of a file")
    listing.add_argument("file", nargs="?", metavar="FILE")
    add_format(listing)
    build = actions.add_parser("build", help="run a vLLM's own parser, and record what it accepts")
    build.add_argument("source", metavar="SOURCE", help='a wheel, a source tree or the word "installed"')
    build.add_argument("-o", "--output", required=True, metavar="FILE")
    build.add_argument("--add", action="store_true", help="keep the other releases that FILE holds")
    build.add_argument("--release", metavar="VERSION", help="what to call it (default: its own version)")
    build.add_argument(
        "--python",
        default=sys.executable,
        metavar="PROGRAM",
        help="a Python with that vLLM's requirements (default: this one)",
    )
    add_format(build)


def run(args: argparse.Namespace) -> int:
    if args.action == "build":
        catalogs = [
            build_catalog(args.source, args.output, add=args.add, release=args.release, python=args.python)
        ]
    else:
        catalogs = list((read_history(read_file(args.file)) if args.file else built_in()).catalogs())
    rows = [{"release": c.release} | {s: len(getattr(c, s)) for s in SECTIONS} for c in catalogs]
    if args.format == "json":
        print_json(rows)
    else:
        for row in rows:
            print("vLLM {release}: {flags} flags, {keys} JSON keys, {variables} variables".format_map(row))
    return 0
