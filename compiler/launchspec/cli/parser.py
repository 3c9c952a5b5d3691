"""An argument parser that reports repeated options, and support for sub-commands."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

from launchspec.base.problems import Problem, SpecError
from launchspec.base.rules import Rule

# A second one reads as "this too", and to drop the first removes files or trusts a revoked key.
_ONLY_ONE = {
    "--specs": "put the folders, or links to them, into one folder, or run the command once for each",
    "--revoked-keys": "join the files into one",
}


class _StoreAction(argparse.Action):
    """Stores a value as argparse does, and notes each one that the option was given."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, values)
        if self.option_strings:
            vars(namespace).setdefault("_given", {}).setdefault(self.option_strings[-1], []).append(values)


class Parser(argparse.ArgumentParser):
    """A parser for `replaced_values`. Its sub-commands' parsers are of this class too."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in None, "store":
            self.register("action", name, _StoreAction)


def replaced_values(args: argparse.Namespace) -> list[Problem]:
    """A warning for each option that was given different values, or a SpecError where that does harm."""
    problems = []
    for option, values in vars(args).pop("_given", {}).items():
        texts = [" ".join(map(str, value)) if isinstance(value, list) else str(value) for value in values]
        if len(set(texts)) > 1:
            message = f"{option} is given more than once: {', '.join(texts)}"
            hint = _ONLY_ONE.get(option, "only the last counts")
            problems.append(Rule.USAGE.problem(message, hint=hint, warning=option not in _ONLY_ONE))
    if any(problem.severity == "error" for problem in problems):
        raise SpecError(problems)
    return problems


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
