"""`launchspec catalog`: list the known vLLM releases, or build a catalog of another."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable

from launchspec.base.source import read_file
from launchspec.catalog.build import build_catalog
from launchspec.catalog.model import Catalog
from launchspec.catalog.store import SECTIONS, built_in, read_history
from launchspec.cli.flags import add_format
from launchspec.cli.parser import Action, Actions
from launchspec.cli.printing.problems import print_json


def _configure_list(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE")
    add_format(parser)


def _configure_build(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help='a wheel, a source tree or the word "installed"')
    parser.add_argument("-o", "--output", required=True, metavar="FILE")
    parser.add_argument("--add", action="store_true", help="keep the other releases that FILE holds")
    parser.add_argument("--release", metavar="VERSION", help="what to call it (default: its own version)")
    parser.add_argument(
        "--python",
        default=sys.executable,
        metavar="PROGRAM",
        help="a Python with that vLLM's requirements (default: this one)",
    )
    add_format(parser)


def _list(args: argparse.Namespace) -> int:
    _print((read_history(read_file(args.file)) if args.file else built_in()).catalogs(), args)
    return 0


def _build(args: argparse.Namespace) -> int:
    catalog = build_catalog(args.source, args.output, add=args.add, release=args.release, python=args.python)
    _print([catalog], args)
    return 0


def _print(catalogs: Iterable[Catalog], args: argparse.Namespace) -> None:
    rows = [{"release": c.release} | {s: len(getattr(c, s)) for s in SECTIONS} for c in catalogs]
    if args.format == "json":
        print_json(rows)
    else:
        for row in rows:
            print("vLLM {release}: {flags} flags, {keys} JSON keys, {variables} variables".format_map(row))


_ACTIONS = Actions(
    list=Action("the releases of the built-in catalog, or of a file", _configure_list, _list),
    build=Action("run a vLLM's own parser, and record what it accepts", _configure_build, _build),
)
configure, run = _ACTIONS.configure, _ACTIONS.run
