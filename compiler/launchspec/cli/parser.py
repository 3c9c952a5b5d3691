"""Extend argparse with a check for repeated options, and with actions such as `warmup plan`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from launchspec.base.problems import Problem, SpecError, count_errors
from launchspec.base.rules import Rule
from launchspec.cli.flags import add_shared

Run = Callable[[argparse.Namespace], int]

# Repeating these is an error: ignoring the first value would remove files or trust a revoked key.
_HINTS_IF_REPEATED = {
    "--specs": "put the folders, or links to them, into one folder, or run the command once for each",
    "--revoked-keys": "join the files into one",
}


class _StoreAction(argparse.Action):
    """argparse's `store` action, which also remembers every value that an option was given."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, values)
        if self.option_strings:
            seen = vars(namespace).setdefault("_all_values", {})
            seen.setdefault(self.option_strings[-1], []).append(values)


class Parser(argparse.ArgumentParser):
    """A parser that supports `check_repeated_options`, as do the sub-parsers that it creates."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in None, "store":
            self.register("action", name, _StoreAction)


def check_repeated_options(args: argparse.Namespace) -> list[Problem]:
    """Return a warning for each option with several values. Raise where ignoring one would do harm."""
    problems = []
    for option, values in vars(args).pop("_all_values", {}).items():
        texts = [" ".join(map(str, value)) if isinstance(value, list) else str(value) for value in values]
        if len(set(texts)) > 1:
            message = f"{option} is given more than once: {', '.join(texts)}"
            hint = _HINTS_IF_REPEATED.get(option, "only the last counts")
            problems.append(Rule.USAGE.problem(message, hint=hint, warning=option not in _HINTS_IF_REPEATED))
    if count_errors(problems):
        raise SpecError(problems)
    return problems


def add_actions(parser: argparse.ArgumentParser) -> Callable[[str, Run, str], argparse.ArgumentParser]:
    """Return `add(name, run, summary)`, which adds an action to the command and returns its parser.

    The docstring of `run` is the action's description in --help. Every action takes --format.
    """
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def add(name: str, run: Run, summary: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=summary, description=description_of(run))
        action.set_defaults(run_command=run)
        add_shared(action, "--format")
        return action

    return add


def description_of(documented: object) -> str:
    """Return the docstring of a module or a function as one paragraph."""
    return " ".join((documented.__doc__ or "").split())
