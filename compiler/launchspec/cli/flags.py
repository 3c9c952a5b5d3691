"""Flags that several commands share, and the loading of the project and launch that they name."""

from __future__ import annotations

import argparse
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from launchspec.base.problems import SpecError, suggest
from launchspec.base.rules import Rule
from launchspec.cli.printing.problems import print_problems

if TYPE_CHECKING:
    from launchspec.pipeline.resolve.launch.model import Launch
    from launchspec.pipeline.resolve.project import Project

_SHARED: dict[str, dict[str, Any]] = {
    "launch": {"metavar": "LAUNCH", "help": "a launch's name, or LAUNCH.NODE for one of its nodes"},
    "--specs": {"default": "specs", "metavar": "DIR", "help": "the folder of specs (default: specs)"},
    "--allow-commands": {
        "action": "store_true",
        "help": "run the programs that $command values in the specs name",
    },
    "--strict": {"action": "store_true", "help": "treat warnings as errors"},
    "--out": {
        "default": "generated",
        "metavar": "DIR",
        "help": "the folder of generated files (default: generated)",
    },
    "--format": {"choices": ["text", "json"], "default": "text", "help": "the output format (default: text)"},
}


def add_shared(parser: argparse.ArgumentParser, *flags: str, **overrides: Any) -> None:
    """Add flags that mean the same in every command. `overrides` replaces options of `add_argument`."""
    for flag in flags:
        parser.add_argument(flag, **_SHARED[flag] | overrides)


def add_toggle(parser: argparse._ActionsContainer, flag: str, meaning: str) -> None:
    """Add a flag that takes no value."""
    parser.add_argument(flag, action="store_true", help=meaning)


def add_repeatable(
    parser: argparse.ArgumentParser, flag: str, metavar: str, meaning: str, otherwise: str = ""
) -> None:
    """Add a flag whose values are collected in a list. `otherwise` describes the default."""
    meaning += f"; repeatable (default: {otherwise})" if otherwise else "; repeatable"
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=meaning)


def add_number(
    parser: argparse._ActionsContainer, flag: str, meaning: str, least: int = 1, most: int = 0, **options: Any
) -> None:
    """Add a flag that takes a whole number from `least`, and up to `most` if that is given."""
    bounded = f"a whole number from {least}{f' to {most}' if most else ''}"
    wanted = "a positive whole number" if least == 1 and not most else bounded

    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least or (most and int(text) > most):
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
        return int(text)

    if "default" in options:
        meaning += " (default: %(default)s)"
    parser.add_argument(flag, type=convert, metavar=options.pop("metavar", "N"), help=meaning, **options)


def add_timeout(parser: argparse._ActionsContainer, subject: str, default: int) -> None:
    meaning = f"the time limit for {subject}"
    add_number(parser, "--timeout", meaning, most=86400, default=default, metavar="SECONDS")


def add_set(parser: argparse.ArgumentParser) -> None:
    meaning = "set a switch, or a variable that is read at start; an empty value turns a switch off"
    add_repeatable(parser, "--set", "NAME=VALUE", meaning)


def keywords(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return these flags' values, for a function whose keyword parameters have the same names."""
    return {name: getattr(args, name) for name in names}


def values_to_set(args: argparse.Namespace) -> dict[str, str]:
    """Parse the NAME=VALUE of each --set."""
    for word in args.set:
        if "=" not in word:
            hint = f"--set {word}= turns it off"
            raise Rule.USAGE.error(f'--set needs SWITCH=VALUE, not "{word}"', hint=hint)
    return dict(word.split("=", 1) for word in args.set)


def load_project(args: argparse.Namespace) -> Project:
    """Compile the project with the checks of `generate`, and print its warnings."""
    from launchspec.pipeline.compile import compile_project

    project, _ = compile_project(args.specs, args.allow_commands, strict=args.strict)
    print_problems(project.warnings)
    return project


def load_launch(args: argparse.Namespace) -> Launch:
    """Compile the launch that `args` names, and print its warnings. Other launches' own files are skipped."""
    from launchspec.base.source import Folder
    from launchspec.pipeline.compile import compile_project
    from launchspec.pipeline.load.some_launches import only_launches

    # --strict is about every launch, and an error is best explained with every name at hand.
    with suppress(SpecError):
        if not (args.strict or args.allow_commands):
            project, _ = compile_project(only_launches(Folder(args.specs), [args.launch]))
            launch = _find_launch(project, args.launch)
            print_problems(project.warnings)
            return launch
    return _find_launch(load_project(args), args.launch)


def _find_launch(project: Project, name: str) -> Launch:
    """Return the launch with this name. A node is named <launch>.<node>."""
    if name in project.launches:
        return project.launches[name]
    if nodes := [stem for stem, launch in project.launches.items() if launch.name == name]:
        raise Rule.USAGE.error(f'the launch "{name}" has nodes', hint=f"name one: {', '.join(nodes)}")
    raise Rule.UNKNOWN_NAME.error(
        f'unknown launch "{name}"', hint=suggest(name, project.launches, "the specs have no launch")
    )
