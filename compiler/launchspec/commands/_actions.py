"""Commands that have sub-commands, such as `warmup plan`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import NamedTuple


class Action(NamedTuple):
    """A sub-command: its line of help, and the two functions that a command's module has."""

    summary: str
    configure: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], int]


class Actions:
    """A command's sub-commands by name. Its `configure` and `run` serve as the command's own."""

    def __init__(self, **actions: Action) -> None:
        self._actions = actions

    def configure(self, parser: argparse.ArgumentParser) -> None:
        subparsers = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
        for name, (summary, configure, _) in self._actions.items():
            configure(subparsers.add_parser(name, help=summary, description=sentence(summary)))

    def run(self, args: argparse.Namespace) -> int:
        return self._actions[args.action].run(args)


def sentence(summary: str) -> str:
    """A line of help as the description of its command."""
    return f"{summary[0].upper()}{summary[1:]}."
