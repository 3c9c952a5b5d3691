"""The command line's parser, in which a second value never replaces an option's first in silence."""

from __future__ import annotations

import argparse
from typing import Any

from launchspec._rules import Rule
from launchspec.diagnostics import Problem, SpecError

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
