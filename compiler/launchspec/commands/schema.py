"""`launchspec schema`: the specs' JSON Schema for editors, or a reference page."""

from __future__ import annotations

import argparse
import json

from launchspec.validate._rule_page import rule_page
from launchspec.validate.editor import editor_schema
from launchspec.validate.reference import reference_page
from launchspec.write.atomic import replace_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="write it there, not to standard output")
    parser.add_argument(
        "--vllm", metavar="RELEASE", help="complete this release's flags (default: the newest)"
    )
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
        text = json.dumps(editor_schema(args.vllm), indent=1) + "\n"
    if args.output:
        replace_file(args.output, text.encode())
    else:
        print(text, end="")
    return 0
