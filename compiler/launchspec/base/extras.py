"""Check that an optional dependency is installed."""

import importlib.util

from launchspec.base.rules import Rule


def require_extra(extra: str, *modules: str) -> None:
    """Raise a SpecError that names the extra to install, if one of these modules is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Rule.MISSING_DEPENDENCY.error(
                f"this command needs {module}: install launchspec with its extra, launchspec[{extra}]"
            )
