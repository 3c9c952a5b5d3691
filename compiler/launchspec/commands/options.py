"""The project and the launch that a command's options name."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from launchspec._rules import Rule
from launchspec.commands.reporting import print_problems
from launchspec.diagnostics import suggest

if TYPE_CHECKING:
    from launchspec.resolve._launch.model import Launch
    from launchspec.resolve._project import Project


def load_project(args: argparse.Namespace) -> Project:
    """The project, checked as `generate` checks it. Its warnings are printed."""
    from launchspec.pipeline import compile_project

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
