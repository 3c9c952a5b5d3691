"""launchspec init"""

from __future__ import annotations

import argparse
import json
import os
import shlex

from launchspec.catalog import releases
from launchspec.commands._flags import add_out, add_specs_folder
from launchspec.load.source import Folder
from launchspec.render._templating.templates import Templates
from launchspec.validate.editor import editor_schema
from launchspec.write.atomic import replace_file

SCHEMA_FILE = "launchspec.schema.json"


def configure(parser: argparse.ArgumentParser) -> None:
    add_specs_folder(parser)
    add_out(parser)


def run(args: argparse.Namespace) -> int:
    """Writes only what is not there yet."""
    options = ["--specs", args.specs] if args.specs != "specs" else []
    options += ["--out", args.out] if args.out != "generated" else []
    generate = shlex.join(["generate", *options])
    values = {
        "generate": generate,
        "out": args.out,
        "release": releases()[-1],
        "schema": SCHEMA_FILE,
        "schema_from_specs": os.path.relpath(SCHEMA_FILE, args.specs),
    }
    specs = Folder(args.specs)
    templates = Templates(specs)
    if any(path.lower().endswith((".yaml", ".yml")) for path in specs.files()):
        print(f"kept the specs in {args.specs}")
    else:
        _create(os.path.join(args.specs, "launches.yaml"), templates.render("init/launches.yaml.j2", values))
    if not os.path.lexists(SCHEMA_FILE):
        _create(SCHEMA_FILE, json.dumps(editor_schema(), indent=1) + "\n")
    for path in "Makefile", ".pre-commit-config.yaml", ".gitattributes":
        text = templates.render(f"init/{path.lstrip('.')}.j2", values)
        if not os.path.lexists(path):
            _create(path, text)
        elif _mentions_launchspec(path):
            print(f"kept {path}")
        else:
            print(f"kept {path}; add this to it:\n\n{text}")
    print(f"next: launchspec {generate}")
    return 0


def _create(path: str, text: str) -> None:
    replace_file(path, text.encode())
    print(f"wrote {path}")


def _mentions_launchspec(path: str) -> bool:
    with open(path, "rb") as stream:
        return b"launchspec" in stream.read()
