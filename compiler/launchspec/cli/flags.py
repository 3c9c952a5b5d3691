"""Flags that several commands share, and the loading of the project and launch that they name."""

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


def add_specs_folder(parser: argparse.ArgumentParser, meaning: str = "the folder of specs") -> None:
    """Add --specs alone, for a command that evaluates no launch."""
    parser.add_argument("--specs", default="specs", metavar="DIR", help=f"{meaning} (default: specs)")


def add_specs(parser: argparse.ArgumentParser) -> None:
    add_specs_folder(parser)
    parser.add_argument(
        "--allow-commands",
        action="store_true",
        help="run the programs that $command values in the specs name",
    )


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", default="generated", metavar="DIR", help="the folder of generated files (default: generated)"
    )


def add_format(parser: argparse.ArgumentParser, *others: str) -> None:
    parser.add_argument(
        "--format",
        choices=["text", "json", *others],
        default="text",
        help="the output format (default: text)",
    )


def add_strict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="treat warnings as errors")


def add_repeatable(parser: argparse.ArgumentParser, flag: str, metavar: str, meaning: str) -> None:
    """Add a flag whose values are collected in a list."""
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{meaning}; repeatable")


def add_launch(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "launch", metavar="LAUNCH", help="a launch's name, or LAUNCH.NODE for one of its nodes"
    )


def add_set(parser: argparse.ArgumentParser) -> None:
    meaning = "set a switch, or a variable that is read at start; an empty value turns a switch off"
    add_repeatable(parser, "--set", "NAME=VALUE", meaning)


def values_to_set(args: argparse.Namespace) -> dict[str, str]:
    """Parse the NAME=VALUE of each --set."""
    for word in args.set:
        if "=" not in word:
            hint = f"--set {word}= turns it off"
            raise Rule.USAGE.error(f'--set needs SWITCH=VALUE, not "{word}"', hint=hint)
    return dict(word.split("=", 1) for word in args.set)


def whole_number(least: int = 1, most: int | None = None) -> Callable[[str], int]:
    """Return an argparse type that accepts a whole number within these bounds."""
    bounded = f"a whole number from {least}{f' to {most}' if most else ''}"
    wanted = "a positive whole number" if least == 1 and not most else bounded

    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least or (most and int(text) > most):
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
        return int(text)

    return convert


def load_project(args: argparse.Namespace) -> Project:
    """Compile the project with the checks of `generate`, and print its warnings."""
    from launchspec.pipeline.compile import compile_project

    project, _ = compile_project(args.specs, args.allow_commands, strict=args.strict)
    print_problems(project.warnings)
    return project


def find_launch(project: Project, name: str) -> Launch:
    """Return the launch with this name. A node is named <launch>.<node>."""
    if name in project.launches:
        return project.launches[name]
    if nodes := [stem for stem, launch in project.launches.items() if launch.name == name]:
        raise Rule.USAGE.error(f'the launch "{name}" has nodes', hint=f"name one: {', '.join(nodes)}")
    raise Rule.UNKNOWN_NAME.error(
        f'unknown launch "{name}"', hint=suggest(name, project.launches, "the specs have no launch")
    )
