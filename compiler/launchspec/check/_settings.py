"""The few settings that a check depends on, so that it runs once for all the launches that share them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from launchspec.catalog.store import load_catalog
from launchspec.load.parts import Variable
from launchspec.resolve._launch.model import Launch, Setting


@lru_cache(maxsize=8192)
def flag_among(key: str, flags: frozenset[str]) -> str | None:
    """The one of these flags that a key of `serve` stands for, whole or shortened."""
    if key in flags or not any(name.startswith(key) for name in flags):
        return key if key in flags else None
    flag = load_catalog().flag(key)
    return flag.name if flag and flag.name in flags else None


def deciding_switches(launch: Launch, settings: Iterable[Setting]) -> list[str]:
    """The names of the switches that have a say in these settings."""
    if not launch.switches:
        return []
    names: set[str] = set()
    for case in (case for setting in settings for case in setting.cases):
        names.update(condition.switch for condition in case.when)
        if case.value:
            names.update(part.name for part in case.value.parts if isinstance(part, Variable))
    return sorted(names & launch.switches.keys())


def variable_defaults(settings: Iterable[Setting]) -> dict[str, str]:
    """The default of each start-time variable that has the same one wherever it is read."""
    found: dict[str, set[str | None]] = {}
    for variable in (variable for setting in settings for variable in setting.variables()):
        found.setdefault(variable.name, set()).add(variable.default_text)
    return {name: text for name, texts in found.items() if len(texts) == 1 and (text := texts.pop())}
