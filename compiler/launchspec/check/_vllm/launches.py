"""Each launch's flags and variables, against the catalog of its vLLM release."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from launchspec.check._vllm.judge import Fault, Judge
from launchspec.diagnostics import Position, Problem, Report, SpecError
from launchspec.load.parts import Variable
from launchspec.resolve._launch.evaluate import evaluate
from launchspec.resolve._launch.model import Case, Launch, Setting, Switch, Value, Vllm


class Finding(NamedTuple):
    fault: Fault
    section: str
    setting: Setting
    problem: Problem


class _Sample(NamedTuple):
    """Data that a setting can have at start, and the switch's part in it."""

    data: Any
    when: str = ""
    at: tuple[Position, ...] = ()


def check_launches(launches: Sequence[Launch], report: Report) -> None:
    checkers = Checkers()
    for launch in launches:
        if launch.vllm:
            checker = checkers.of(launch.vllm)
            for finding in checker.findings(launch):
                report.add(finding.problem, launch.name)
            for problem in checker.clashes(launch):
                report.add(problem, launch.name)


class Checkers:
    """One checker for each distinct release and set of extra names."""

    def __init__(self) -> None:
        self._checkers: dict[tuple[object, ...], Checker] = {}

    def of(self, vllm: Vllm) -> Checker:
        key = vllm.catalog, vllm.extra_env, vllm.extra_flags
        if key not in self._checkers:
            self._checkers[key] = Checker(Judge(*key))
        return self._checkers[key]


class Checker:
    """Judges each distinct setting once. The launches must outlive it, since it goes by `id`."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        # Sections and settings that are fine in any launch.
        self._clean: set[int] = set()
        self._switches_of: dict[int, list[str]] = {}
        self._findings: dict[tuple[object, ...], list[Finding]] = {}
        self._other_spellings: dict[str, str] = {}

    def findings(self, launch: Launch) -> Iterator[Finding]:
        clean = self._clean
        for section, settings in ("serve", launch.serve), ("env", launch.env):
            if id(settings) in clean:
                continue
            pending = [setting for setting in settings.values() if id(setting) not in clean]
            if not pending:
                clean.add(id(settings))
            for setting in pending:
                if id(setting) not in self._switches_of:
                    self._switches_of[id(setting)] = list(_variables(setting.cases))
                switches = [launch.switches.get(name) for name in self._switches_of[id(setting)]]
                key = id(setting), *switches
                if key not in self._findings:
                    self._findings[key] = list(self._check(launch, section, setting))
                if not switches and not self._findings[key]:
                    clean.add(id(setting))
                yield from self._findings[key]

    def clashes(self, launch: Launch) -> Iterator[Problem]:
        """What only shows across settings. Call it after `findings`."""
        serve = launch.serve
        for key, name in self._other_spellings.items():
            if key in serve and name in serve:
                message = f'"{key}" and "{name}" are one flag, and vLLM takes the later'
                yield Problem(message, (serve[key].at, serve[name].at), "keep one", "warning")
        tools = serve.get("enable-auto-tool-choice")
        if tools and tools.fixed and tools.fixed.data is True:
            names = {self._other_spellings.get(key, key) for key in serve}
            if names.isdisjoint(("tool-call-parser", "config")):
                message = "vLLM does not start with enable-auto-tool-choice but no tool-call-parser"
                yield Problem(message, (tools.at,), "name the model's parser", "warning")

    def _check(self, launch: Launch, section: str, setting: Setting) -> Iterator[Finding]:
        catalog = self._judge.catalog
        flag = catalog.flag(setting.key) if section == "serve" else None
        if flag and (name := flag.negates or flag.name) != setting.key:
            self._other_spellings[setting.key] = name
        seen: set[Fault] = set()
        for case in setting.cases:
            for sample in _samples(launch, setting, case):
                for fault in self._judge.judge(section, setting.key, sample.data):
                    if fault not in seen:
                        seen.add(fault)
                        problem = self._problem(fault, section, setting, case, sample)
                        yield Finding(fault, section, setting, problem)

    def _problem(self, fault: Fault, section: str, setting: Setting, case: Case, sample: _Sample) -> Problem:
        from launchspec.check._vllm.advice import explain

        message, hint = explain(fault, self._judge.catalog, section, setting.key, sample.data)
        place = _place(fault, setting, case.value)
        if fault.kind == "name":
            return Problem(message, (place,), hint)
        places = tuple(dict.fromkeys((*sample.at, place)))
        return Problem(message + sample.when, places, hint, "error" if fault.kind == "value" else "warning")


def _place(fault: Fault, setting: Setting, value: Value | None) -> Position:
    inside = fault.path[1:]
    if inside:
        # Some releases take dashes in keys, and the fault's path has underscores.
        for edit in reversed(setting.edits):
            if [key.replace("-", "_") for key in edit.path[2:]] == [key.replace("-", "_") for key in inside]:
                place: Position = edit.key_at if fault.kind == "name" else edit.at
                return place
    if value and not isinstance(value.data, dict) and (inside or fault.kind != "name"):
        return value.at
    return setting.position(*inside)


def _variables(cases: Sequence[Case]) -> dict[str, Variable]:
    parts = (part for case in cases if case.value for part in case.value.parts)
    return {part.name: part for part in parts if isinstance(part, Variable)}


def _samples(launch: Launch, setting: Setting, case: Case) -> Iterator[_Sample]:
    """The case as written, then with the defaults, then with each choice of one switch at a time."""
    if not case.value:
        return
    yield _Sample(case.value.data, *_condition(launch, case))
    variables = _variables([case])
    options = {name: _options(variable, launch.switches.get(name)) for name, variable in variables.items()}
    first = {name: next(iter(texts)) for name, texts in options.items() if texts}
    alone = {setting.key: setting._replace(cases=(Case((), case.value),))}
    # As variables, the switches' values are bound without asking their guards again.
    bare = launch._replace(vars=alone, env={}, serve={}, container={}, switches={})
    for name, texts in options.items():
        for text, places in texts.items():
            with suppress(SpecError):  # text that JSON cannot hold, which is another check's matter
                value = evaluate(bare, variables=first | {name: text}).vars[setting.key]
                yield _Sample(value.data, f" (with {name}={text})", places)


def _condition(launch: Launch, case: Case) -> tuple[str, tuple[Position, ...]]:
    chosen = [(name, equals) for name, equals in case.when if equals is not None]
    if not chosen:
        return "", ()
    text = ", ".join(f"{name}={equals}" for name, equals in chosen)
    return f" (with {text})", tuple(launch.switches[name].at for name, _ in chosen)


def _options(variable: Variable, switch: Switch | None) -> Mapping[str, tuple[Position, ...]]:
    if not switch:
        return {} if variable.default is None else {variable.default: ()}
    options = {switch.default: (switch.default_at,)} if switch.default else {}
    return options | {choice: (switch.at,) for choice in switch.guard.choices if choice not in options}
