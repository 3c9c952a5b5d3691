"""Options that several commands share."""

from __future__ import annotations

import argparse
import importlib.util
from typing import TYPE_CHECKING

from launchspec._rules import Rule
from launchspec.commands.reporting import print_problems
from launchspec.diagnostics import suggest

if TYPE_CHECKING:
    from launchspec.pipeline import Project
    from launchspec.resolve._launch.model import Launch


def add_specs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--specs", default="specs", metavar="DIR", help="the specs folder (default: specs)")
    parser.add_argument("--allow-commands", action="store_true", help="let $command values run")


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", default="generated", metavar="DIR", help="the output folder (default: generated)"
    )


def add_format(parser: argparse.ArgumentParser, *others: str) -> None:
    parser.add_argument("--format", choices=["text", "json", *others], default="text", help="how to report")


def load_project(args: argparse.Namespace) -> Project:
    """The project, checked as `generate` checks it. Its warnings are printed."""
    from launchspec.pipeline import compile_project

    project, _ = compile_project(args.specs, args.allow_commands)
    print_problems(project.warnings)
    return project


def find_launch(project: Project, name: str) -> Launch:
    if name in project.launches:
        return project.launches[name]
    if nodes := [stem for stem, launch in project.launches.items() if launch.name == name]:
        raise Rule.USAGE.error(f'the launch "{name}" has nodes', hint=f"name one: {', '.join(nodes)}")
    raise Rule.UNKNOWN_NAME.error(
        f'unknown launch "{name}"', hint=suggest(name, project.launches, "the specs have no launch")
    )


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Rule.MISSING_DEPENDENCY.error(
                f"this command needs {module}: install launchspec with its extra, launchspec[{extra}]"
            )
