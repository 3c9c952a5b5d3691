"""`launchspec schema`: the specs' JSON Schema for editors, or a reference page."""

from __future__ import annotations

import argparse

from launchspec.cli.flags import add_specs_folder
from launchspec.pipeline.validate.editor_schema import save, schema_text
from launchspec.reference_pages import reference_page, rule_page


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="write it there, not to standard output")
    parser.add_argument(
        "--vllm",
        metavar="RELEASE",
        help="complete this release's flags (default: the specs', else the newest)",
    )
    add_specs_folder(parser)
    parser.add_argument(
        "--format",
        choices=["json", "markdown", "rules"],
        default="json",
        help="markdown is a reference page of the keys, and rules one of the rules",
    )


def run(args: argparse.Namespace) -> int:
    if args.format == "markdown":
        text = reference_page()
    elif args.format == "rules":
        text = rule_page()
    else:
        text = schema_text(args.specs, args.vllm)
    if args.output:
        save(args.output, text)
    else:
        print(text, end="")
    return 0
