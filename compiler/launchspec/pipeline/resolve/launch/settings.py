"""Merged keys, lowered to cases of literal and start-time parts."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

from launchspec.base.late_text import Late
from launchspec.base.problems import Problem, SpecError
from launchspec.base.rules import Rule
from launchspec.base.value_text import StyleOf, to_parts, to_words
from launchspec.catalog.model import Catalog
from launchspec.catalog.store import load_catalog
from launchspec.pipeline.resolve.launch.json_warnings import expanded_as_text, idle_nulls
from launchspec.pipeline.resolve.launch.model import Case, Condition, Setting, Value
from launchspec.pipeline.resolve.launch.switches import Effect, Switchboard, data_at
from launchspec.pipeline.resolve.layers.ambiguous_text import Lookalike, settled
from launchspec.pipeline.resolve.layers.edits import (
    ABSENT,
    Edit,
    apply_edits,
    has_template,
    settle,
    without_scope,
)
from launchspec.pipeline.resolve.layers.merge import MergedKey, Section
from launchspec.pipeline.resolve.template.evaluator import Template

MAX_CASES = 256

Evaluate = Callable[[Template], Any]


class Lowered(NamedTuple):
    """A section's settings. A key with a template or a fault is left to each launch, and holds its place."""

    settings: dict[str, Setting]
    pending: dict[str, tuple[MergedKey | None, Sequence[Effect]]]
    reading: dict[str, tuple[str, Setting]]


_PENDING = Setting("", (), ())


class Lowering:
    """Lowers one section under one set of switches, each distinct key once."""

    def __init__(
        self, name: str, board: Switchboard, style_of: StyleOf, catalog: Catalog | None = None
    ) -> None:
        self.name = name
        self._catalog = catalog
        # The warnings of the settings that have any, by `id`. The setting is kept, so that none is reused.
        self.doubts: dict[int, tuple[Setting, list[Problem]]] = {}
        self.effects = board.effects.get(name, {})
        self.style_of = style_of
        self.sections: dict[Section, Lowered] = {}
        self._settings: dict[MergedKey | str, tuple[Setting, bool]] = {}

    def section(self, section: Section) -> Lowered:
        before = section.before
        reorders = self.effects or (self.name == "serve" and "model" in section.changed)
        if not before or reorders:
            return self._whole(section)
        settings, pending, reading = self.sections.get(before) or self._whole(before)
        lowered = Lowered(settings.copy(), pending.copy(), reading.copy())
        for key in section.changed:
            lowered.pending.pop(key, None)
            lowered.reading.pop(key, None)
            if key in section.entries:
                self._put(lowered, key, section.entries[key])
            else:
                lowered.settings.pop(key, None)
        if section.shared:
            self.sections[section] = lowered
        return lowered

    def _whole(self, section: Section) -> Lowered:
        lowered = Lowered({}, {}, {})
        for key, entry in self._ordered(section.entries).items():
            self._put(lowered, key, entry)
        if section.shared:
            self.sections[section] = lowered
        return lowered

    def _put(self, lowered: Lowered, key: str, entry: MergedKey | None) -> None:
        setting, late = self._settings.get(entry or key) or self._once(key, entry)
        lowered.settings[key] = setting
        if setting is _PENDING:
            lowered.pending[key] = entry, self.effects.get(key, ())
        elif late:
            lowered.reading[key] = self.name, setting

    def _once(self, key: str, entry: MergedKey | None) -> tuple[Setting, bool]:
        """The setting that all launches share, and whether it has start-time parts."""
        effects = self.effects.get(key, ())
        setting = _PENDING
        if not (entry and entry.templated) and not (
            effects and has_template([e.data for e in _edits(effects)])
        ):
            # A later layer may replace a faulty value. If none does, the launch meets the fault again.
            with contextlib.suppress(SpecError):
                setting = self.key(key, entry, effects, without_scope)
        found = self._settings[entry or key] = setting, bool(setting.variables())
        return found

    def _ordered(self, entries: dict[str, MergedKey]) -> dict[str, MergedKey | None]:
        """The keys in the order of the output: the model first, and last what switches set."""
        ordered: dict[str, MergedKey | None] = dict(entries)
        for key, effects in self.effects.items():
            ordered[key] = (
                ordered.pop(key, None) if any(effect.sets for effect in effects) else ordered.get(key)
            )
        if self.name == "serve" and "model" in ordered:
            return {"model": None} | ordered
        return ordered

    def key(
        self, key: str, entry: MergedKey | None, effects: Sequence[Effect], evaluate: Evaluate
    ) -> Setting:
        doubts: list[Problem] = []
        setting = self._lower(key, entry, effects, evaluate, doubts)
        if len(setting.edits) > 1 and self.name != "container":
            doubts += idle_nulls(setting.edits)
            doubts += expanded_as_text(setting.edits, self._catalog or load_catalog())
        if doubts:
            self.doubts[id(setting)] = setting, doubts
        return setting

    def _lower(
        self,
        key: str,
        entry: MergedKey | None,
        effects: Sequence[Effect],
        evaluate: Evaluate,
        doubts: list[Problem],
    ) -> Setting:
        if entry and not effects:
            fixed = self._value(key, settle(entry.data, evaluate), entry.edits[-1], doubts)
            return Setting(key, (Case((), fixed),), entry.edits)
        data = _without_switched(entry, effects) if entry else ABSENT
        edits = (*(entry.edits if entry else ()), *_edits(effects))
        options = [((None, ()), *effect.states) for effect in effects]
        if math.prod(map(len, options)) > MAX_CASES:
            raise Rule.PAST_LIMIT.error(
                f"the switches that change {self.name}.{key} have more than {MAX_CASES} combinations",
                edits[-1].key_at,
                hint="spread them over several keys",
            )
        # From few switches to many, each combination gets a case only where no simpler one is right.
        cases: list[Case] = []
        for states in sorted(
            product(*options), key=lambda states: sum(state[0] is not None for state in states)
        ):
            when = tuple(condition for condition, _ in states if condition)
            applied = [edit for _, state_edits in states for edit in state_edits]
            result = apply_edits(data, applied)
            if result is ABSENT and not applied:
                if not any(len(edit.path) == 2 for effect in effects for edit in effect.sets):
                    continue
                result = "" if self.name == "vars" else ABSENT
            last = applied[-1] if applied else edits[len(entry.edits) - 1 if entry else 0]
            value = None if result is ABSENT else self._value(key, settle(result, evaluate), last, doubts)
            if _outcome(cases, when) != _spelling(value):
                cases.insert(0, Case(when, value))
        return Setting(key, tuple(cases), edits)

    def _value(self, key: str, data: Any, edit: Edit, doubts: list[Problem]) -> Value:
        if isinstance(data, dict | list | Lookalike):
            data = settled(data, (self.name, key), self._catalog or load_catalog(), edit.at, doubts)
        parts = to_parts(data)
        for part in parts:
            if "\0" in (part if type(part) is str else str(part)):
                raise Rule.BAD_SETTING.error(
                    f"{edit.name} holds a NUL character, which no process can be given", edit.at
                )
        if self.name != "serve":
            return Value(data, parts, (), edit.at)
        if _may_mean_boolean(data) and self.style_of(key) in ("negatable", "store_true"):
            raise Rule.BAD_SETTING.error(
                f"serve.{key} is on or off, and takes no other value",
                edit.at,
                hint="write true or false, unquoted; give a switch type: flag",
            )
        return Value(data, parts, to_words(key, data, self.style_of), edit.at)


def _may_mean_boolean(data: Any) -> bool:
    if isinstance(data, str):
        return data.lower() in ("true", "false", "yes", "no", "on", "off", "1", "0", "")
    return isinstance(data, Late) or (type(data) is int and data in (0, 1))


def _edits(effects: Sequence[Effect]) -> list[Edit]:
    return [edit for effect in effects for edit in effect.states[0][1]]


def _spelling(value: Value | None) -> object:
    """What a process gets of a value, wherever it was written."""
    return value and (value.parts, value.words)


def _outcome(cases: list[Case], when: tuple[Condition, ...]) -> object:
    case = next((case for case in cases if set(case.when) <= set(when)), None)
    return ABSENT if case is None else _spelling(case.value)


def _without_switched(entry: MergedKey, effects: Sequence[Effect]) -> Any:
    """The key's data while its switches are off."""
    data = entry.data
    for effect in effects:
        for edit in effect.sets:
            inside = edit.path[2:]
            if not isinstance(data, dict) and inside:
                message = f"{effect.switch} sets {edit.name}, but {'.'.join(edit.path[:2])} is not a mapping"
                raise Rule.BAD_SWITCH.error(
                    message, edit.at, entry.at, hint="write the JSON as a nested mapping"
                )
            if data_at(data, inside) is ABSENT:
                continue
            if not effect.inherits:
                raise Rule.BAD_SWITCH.error(
                    f"{edit.name} is set here, but belongs to the switch {effect.switch}",
                    entry.edit_of(*inside).key_at,
                    edit.at,
                    hint=f"use defaults: {{{effect.switch}: ...}}, or give the switch inherit: true",
                )
            data = apply_edits(data, [edit._replace(op="remove")])
    return data
