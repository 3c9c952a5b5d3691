"""The `launchspec` command."""

from __future__ import annotations

import argparse
import contextlib
import gc
import importlib
import io
import keyword
import os
import sys
from collections.abc import Sequence
from typing import NoReturn, TextIO

from launchspec import __version__
from launchspec.base.problems import Problem, SpecError, suggest
from launchspec.base.rules import Rule
from launchspec.cli.parser import Parser, replaced_values, sentence
from launchspec.cli.printing.problems import print_problems

# Each has a module of its name, with `configure(parser)`, and `run(args)`, which returns the exit status.
COMMANDS = {
    "init": "start a small working project",
    "generate": "write the output, or compare it with a fresh generation",
    "preflight": "run vLLM's own start-up with no GPU, to see that launches start and fit",
    "lint": "check the manifests, units, scripts and other files that start vLLM, in place",
    "list": "the launches, each with its model, vLLM release, GPU and targets",
    "explain": "each final value of a launch, and every line that set it",
    "show": "a resolved launch",
    "diff": "compare two launches, git revisions or bundles by meaning",
    "import": "turn existing files into specs",
    "schema": "the JSON Schema of the specs, for editors",
    "upgrade": "what another vLLM release breaks",
    "catalog": "the flags and variables of a vLLM release or fork",
    "lock": "pin each model to a commit and each image to a digest",
    "bundle": "pack launches into a release archive",
    "verify": "check a bundle",
    "record": "start a launch, drive traffic, and write its pins and warmup into the specs",
    "kernels": "export, record and verify kernel choices",
    "warmup": "plan, run, record and verify warmup",
    "trace": "capture MoE routing, report on it and size an expert cache",
}


def build_parser(command: str | None) -> argparse.ArgumentParser:
    """The parser, in which only `command` has its options, so that no other module is imported."""
    parser = Parser(
        prog="launchspec",
        description="Compile YAML specs into vLLM launch files, kernel choices and warmup tables.",
        epilog="Exit status: 0 fine, 1 drift, a refused launch, a lint error or a failed verification, "
        "2 bad input.",
    )
    parser.add_argument("--version", action="version", version=f"launchspec {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in [command] if command in COMMANDS else COMMANDS:
        summary = COMMANDS[name]
        subparser = commands.add_parser(name, help=summary, description=sentence(summary))
        if name == command:
            module = importlib.import_module(f"launchspec.cli.{name}{'_' if keyword.iskeyword(name) else ''}")
            module.configure(subparser)
            subparser.set_defaults(run_command=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    args = argparse.Namespace()
    try:
        if words and words[0] not in COMMANDS and not words[0].startswith("-"):
            raise Rule.USAGE.error(f'unknown command "{words[0]}"', hint=suggest(words[0], COMMANDS))
        args = build_parser(words[0] if words else None).parse_args(words)
        print_problems(replaced_values(args))
        status: int = args.run_command(args)
        sys.stdout.flush()
    except SpecError as error:
        return _refuse(error.problems, args)
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain when it flushes on exit.
        _discard(sys.stdout)
        return 141
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        return _refuse([Rule.SYSTEM_ERROR.problem(f"{subject}{error.strerror or error}")], args)
    except KeyboardInterrupt:
        return 130
    return status


def _refuse(problems: Sequence[Problem], args: argparse.Namespace) -> int:
    try:
        print_problems(problems, as_json=getattr(args, "format", None) == "json")
    except OSError:
        # Standard output may be the very thing that failed.
        with contextlib.suppress(OSError):
            print_problems(problems)
    return 2


def _discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def run() -> NoReturn:
    """Run this process's command line, and exit with its status."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        # Closed, as by `>&-`. In this order each gets its own descriptor back, so no output takes it.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A compile makes many objects that all stay alive, so collections would take time and find nothing.
    if sys.argv[1:2] == ["generate"]:
        gc.disable()
    else:
        gc.set_threshold(50_000)
    status = main()
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            # Python would try again on exit, and then put 120 in the place of the status.
            _discard(stream)
    gc.freeze()
    sys.exit(status)
