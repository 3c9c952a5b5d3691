"""Evaluate a launch for given switch values, for `show`, `diff` and targets without start-time logic."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from launchspec.base.late_text import Late, Part, Parts, Variable, join_parts
from launchspec.base.problems import suggest
from launchspec.base.rules import Rule
from launchspec.base.value_text import from_parts
from launchspec.base.yaml_reader import plain_scalar
from launchspec.base.yaml_tree import map_leaves
from launchspec.pipeline.resolve.launch.model import Case, Launch, Setting, Value
from launchspec.pipeline.resolve.launch.switch_guards import accepts

_NONE: Mapping[str, str] = {}


class Evaluated(NamedTuple):
    """A launch's values. Unset keys are left out, and variables that were not given stay unexpanded."""

    switches: dict[str, str]
    vars: dict[str, Value]
    env: dict[str, Value]
    serve: dict[str, Value]
    container: dict[str, Value]

    @property
    def arguments(self) -> list[Parts]:
        """The words after `vllm serve`."""
        return [word for value in self.serve.values() for word in value.words]


def evaluate(
    launch: Launch, overrides: Mapping[str, str] = _NONE, variables: Mapping[str, str] = _NONE
) -> Evaluated:
    """Return a launch's values with its switches decided.

    `overrides` sets switches, and `variables` gives start-time variables such as LAUNCHSPEC_ROOT.
    """
    switches = switch_values(launch, overrides)
    sections = (launch.vars, launch.env, launch.serve, launch.container)
    return Evaluated(switches, *(evaluate_section(section, switches, variables) for section in sections))


def switch_values(launch: Launch, overrides: Mapping[str, str]) -> dict[str, str]:
    """Return each switch's override, or else its default. An unknown or invalid override raises."""
    switches = {name: switch.default for name, switch in launch.switches.items()}
    for name, text in overrides.items():
        if name not in switches:
            raise Rule.UNKNOWN_NAME.error(
                f'{launch.stem} has no switch "{name}"', hint=suggest(name, switches, "it has none")
            )
        switch = launch.switches[name]
        if not accepts(switch.guard, text):
            raise Rule.BAD_SWITCH.error(
                f'{name} cannot be "{text}"',
                switch.at,
                hint=f"it must be {switch.guard.expects}, or empty for off",
            )
        switches[name] = text
    return switches


def evaluate_section(
    settings: Mapping[str, Setting], switches: Mapping[str, str], variables: Mapping[str, str]
) -> dict[str, Value]:
    known = {**variables, **switches}
    cases = ((key, choose(setting, switches)) for key, setting in settings.items())
    return {key: bind(case.value, known) for key, case in cases if case and case.value}


def choose(setting: Setting, switches: Mapping[str, str]) -> Case | None:
    """Return the first case that matches these switch values."""
    for case in setting.cases:
        if all(switches[name] if equals is None else switches[name] == equals for name, equals in case.when):
            return case
    return None


def bind(value: Value, known: Mapping[str, str]) -> Value:
    """Return the value with the `known` start-time variables filled in."""
    if not any(isinstance(part, Variable) and part.name in known for part in value.parts):
        return value

    def bind_parts(parts: Parts) -> Parts:
        return join_parts(_bind_part(part, known, value) for part in parts)

    def bind_leaf(leaf: Any) -> Any:
        if not isinstance(leaf, Late):
            return leaf
        bound = from_parts(bind_parts(leaf.parts))
        return plain_scalar(bound) if leaf.number and isinstance(bound, str) else bound

    words = tuple(map(bind_parts, value.words))
    return Value(map_leaves(value.data, bind_leaf), bind_parts(value.parts), words, value.at)


def _bind_part(part: Part, known: Mapping[str, str], value: Value) -> Part:
    if isinstance(part, str) or part.name not in known:
        return part
    text = known[part.name]
    if part.or_empty and not text:
        if part.default_text is None:
            raise Rule.BAD_SWITCH.error(f"{part.name} is empty, and this value needs it", value.at)
        text = part.default_text
    if part.in_json and needs_json_escape(text):
        raise Rule.BAD_SWITCH.error(
            f"{part.name} goes into JSON, so it cannot hold a quote, a backslash or a control character",
            value.at,
        )
    return text


def needs_json_escape(text: str) -> bool:
    return any(character in '"\\\x7f' or character < " " for character in text)
