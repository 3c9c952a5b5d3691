"""`launchspec catalog`: list the known vLLM releases, or build a catalog of another."""

from __future__ import annotations

import argparse
import os
import sys

from launchspec._rules import Rule
from launchspec.catalog.model import Catalog
from launchspec.catalog.store import SECTIONS, built_in, read_history, release_order, write_history
from launchspec.commands._flags import add_format
from launchspec.commands.reporting import print_json
from launchspec.load.source import read_file
from launchspec.write.atomic import replace_file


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
        catalogs = [_build(args)]
    else:
        catalogs = list((read_history(read_file(args.file)) if args.file else built_in()).catalogs())
    rows = [{"release": c.release} | {s: len(getattr(c, s)) for s in SECTIONS} for c in catalogs]
    if args.format == "json":
        print_json(rows)
    else:
        for row in rows:
            print("vLLM {release}: {flags} flags, {keys} JSON keys, {variables} variables".format_map(row))
    return 0


def _build(args: argparse.Namespace) -> Catalog:
    from launchspec.catalog.build import probe_release

    # Read first: the probe is slow, and a file that is no catalog must not be overwritten.
    present = os.path.exists(args.output) and os.path.getsize(args.output) > 0
    others = list(read_history(read_file(args.output)).catalogs()) if present else []
    if len(others) > 1 and not args.add:
        raise Rule.USAGE.error(f"{args.output} holds {len(others)} releases", hint="keep them with --add")
    catalog = Catalog(**probe_release(args.source, args.python))
    catalog.release = args.release or catalog.release
    if args.add and not release_order(catalog.release):
        hint = "name it with --release, such as 0.25.0+fork"
        raise Rule.USAGE.error(f'the version "{catalog.release}" cannot be put in order', hint=hint)
    kept = [other for other in others if args.add and other.release != catalog.release]
    replace_file(args.output, write_history([*kept, catalog]))
    return catalog
