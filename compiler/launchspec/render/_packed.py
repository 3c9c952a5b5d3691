"""The options `pack`, `args`, `map` and `quote`, by which a target puts many words in one variable."""

from __future__ import annotations

from launchspec._rules import Rule
from launchspec.diagnostics import Position, SpecError
from launchspec.load.parts import Parts, join_parts
from launchspec.resolve._launch.model import Target, Value
from launchspec.resolve._launch.target_options import mapped_flags


class PackOptions:
    """Those options of one target, with their defaults."""

    def __init__(self, target: Target) -> None:
        self.pack: str = target.options.get("pack", "")  # the variable for `env`, or empty
        self.args: str = target.options.get("args", "SERVE_ARGS")
        self.mapped = mapped_flags(target)
        self.quoted = target.options.get("quote") == "shell"


def pair_words(key: str, value: Value) -> list[Parts]:
    """What one variable adds to `pack`."""
    return [join_parts((f"{key}=", *value.parts))]


def argument_words(_key: str, value: Value) -> list[Parts]:
    """What one argument adds to `args`."""
    return list(value.words)


def needs_quotes(key: str, word: Parts, packed: str, at: Position, hint: str) -> SpecError:
    """The error for a word that would not stay one word in the variable `packed`."""
    message = f"{key} {'holds whitespace' if word else 'is empty'}, but the words of {packed} are unquoted"
    return Rule.TARGET_CANNOT_HOLD.error(message, at, hint=hint)
