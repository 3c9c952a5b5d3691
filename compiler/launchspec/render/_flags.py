"""A launch with one argument changed, for a target that learns its value only where the launch starts."""

from __future__ import annotations

from dataclasses import replace

from launchspec.load.parts import Variable
from launchspec.resolve._launch.model import Case, Late, Launch, Setting, Value
from launchspec.resolve._launch.nodes import by_full_name


def with_flag(launch: Launch, flag: str, variable: Variable) -> Launch:
    """The launch, which has arguments, with the flag read from a variable that is sure to be set."""
    old = by_full_name(launch.serve).get(flag)
    like = old or next(iter(launch.serve.values()))
    key, parts = old.key if old else flag, (variable,)
    setting = Setting(
        key, (Case((), Value(Late(parts), parts, ((f"--{flag}",), parts), like.at)),), like.edits
    )
    return replace(without_flag(launch, flag), serve={**launch.serve, key: setting})


def without_flag(launch: Launch, flag: str) -> Launch:
    old = by_full_name(launch.serve).get(flag)
    return replace(
        launch,
        serve={key: setting for key, setting in launch.serve.items() if setting is not old},
        reading=tuple(entry for entry in launch.reading if entry[1] is not old),
    )
