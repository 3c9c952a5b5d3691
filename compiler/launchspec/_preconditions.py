"""What a procedure asks about its inputs before it starts."""

import importlib.util

from launchspec._rules import Rule
from launchspec.diagnostics import Position, SourceFile


def option_at(option: str, value: str) -> Position:
    """The position at which a problem shows a command-line option's value."""
    return Position(SourceFile(option, value), length=len(value))


def require_extra(extra: str, *modules: str) -> None:
    """Refuse to go on without these modules, and name the extra that installs them."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Rule.MISSING_DEPENDENCY.error(
                f"this command needs {module}: install launchspec with its extra, launchspec[{extra}]"
            )
