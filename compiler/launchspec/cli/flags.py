"""The flags that several commands share, and the project and launch that they name."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from launchspec.base.problems import suggest
from launchspec.base.rules import Rule
from launchspec.cli.printing.problems import print_problems

if TYPE_CHECKING:
    from launchspec.pipeline.resolve.launch.model import Launch
    from launchspec.pipeline.resolve.project import Project


def add_specs_folder(parser: argparse.ArgumentParser, meaning: str = "the specs folder") -> None:
    """Add --specs alone, for a command that evaluates no launch."""
    parser.add_argument("--specs", default="specs", metavar="DIR", help=f"{meaning} (default: specs)")


def add_specs(parser: argparse.ArgumentParser) -> None:
    add_specs_folder(parser)
    parser.add_argument("--allow-commands", action="store_true", help="let $command values run")


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", default="generated", metavar="DIR", help="the output folder (default: generated)"
    )


def add_format(parser: argparse.ArgumentParser, *others: str) -> None:
    parser.add_argument("--format", choices=["text", "json", *others], default="text", help="how to report")


def add_strict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="fail on a warning too")


def switch_setting(word: str) -> tuple[str, str]:
    """The name and the value of a --set."""
    name, equals, value = word.partition("=")
    if not equals:
        raise Rule.USAGE.error(f'--set needs SWITCH=VALUE, not "{word}"', hint=f"--set {word}= turns it off")
    return name, value


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        dest="backends",
        action="append",
        default=[],
        metavar="NAME",
        help="an attention backend of the model; may be repeated (default: every group)",
    )


def add_pins(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pins", metavar="DIR", help="run with this generated folder of kernel choices")


def whole_number(least: int = 1, most: int | None = None) -> Callable[[str], int]:
    """The argparse type of a whole number within these bounds."""
    bounded = f"a whole number from {least}{f' to {most}' if most else ''}"
    wanted = "a positive whole number" if least == 1 and not most else bounded

    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least or (most and int(text) > most):
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
        return int(text)

    return convert


def load_project(args: argparse.Namespace) -> Project:
    """The project, checked as `generate` checks it. Its warnings are printed."""
    from launchspec.pipeline.compile import compile_project

    project, _ = compile_project(args.specs, args.allow_commands, strict=args.strict)
    print_problems(project.warnings)
    return project


def find_launch(project: Project, name: str) -> Launch:
    """The launch of this name, which for a node is <launch>.<node>."""
    if name in project.launches:
        return project.launches[name]
    if nodes := [stem for stem, launch in project.launches.items() if launch.name == name]:
        raise Rule.USAGE.error(f'the launch "{name}" has nodes', hint=f"name one: {', '.join(nodes)}")
    raise Rule.UNKNOWN_NAME.error(
        f'unknown launch "{name}"', hint=suggest(name, project.launches, "the specs have no launch")
    )
