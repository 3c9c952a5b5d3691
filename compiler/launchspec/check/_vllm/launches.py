"""Each launch's flags and variables, against the catalog of its vLLM release."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from launchspec._memo import Memo
from launchspec._rules import Rule
from launchspec.check._vllm.advice import explain
from launchspec.check._vllm.judge import Fault, Judge
from launchspec.diagnostics import Position, Problem, Report, SpecError
from launchspec.load.parts import Variable
from launchspec.resolve._launch.evaluate import bind
from launchspec.resolve._launch.model import Case, Launch, Setting, Switch, Value, Vllm


class Finding(NamedTuple):
    """A fault of one setting, and the problem that tells the user of it."""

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
                report.add(finding.problem, launch)
            for problem in checker.clashes(launch):
                report.add(problem, launch)


class Checkers:
    """One checker for each distinct release and set of extra names."""

    def __init__(self) -> None:
        self._checkers = Memo(lambda *settings: Checker(Judge(*settings)))

    def of(self, vllm: Vllm) -> Checker:
        return self._checkers(vllm.catalog, vllm.extra_env, vllm.extra_flags)


class Checker:
    """Judges launches by one release, each distinct setting once."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._sections = {section: Memo(partial(self._prepare, section)) for section in ("serve", "env")}
        self._with_switches = Memo(self._check)
        self._other_spellings: dict[str, str] = {}

    def findings(self, launch: Launch) -> Iterator[Finding]:
        for section, prepared in self._sections.items():
            for setting, names, found in prepared.each(getattr(launch, section).values()):
                if names:
                    found = self._with_switches(section, setting, tuple(map(launch.switches.get, names)))
                yield from found

    def clashes(self, launch: Launch) -> Iterator[Problem]:
        """The problems that only show across settings. Call it after `findings`."""
        serve = launch.serve
        for key, name in self._other_spellings.items():
            if key in serve and name in serve:
                message = f'"{key}" and "{name}" are one flag, and vLLM takes the later'
                yield Rule.REPEATED_FLAG.problem(message, serve[key].at, serve[name].at, hint="keep one")
        tools = serve.get("enable-auto-tool-choice")
        if tools and tools.fixed and tools.fixed.data is True:
            names = {self._other_spellings.get(key, key) for key in serve}
            if names.isdisjoint(("tool-call-parser", "config")):
                message = "vLLM does not start with enable-auto-tool-choice but no tool-call-parser"
                yield Rule.MISSING_TOOL_PARSER.problem(message, tools.at, hint="name the model's parser")

    def _prepare(self, section: str, setting: Setting) -> tuple[Setting, set[str], list[Finding]]:
        """The setting, the names that may be switches in it and, where it has none, its findings."""
        flag = self._judge.catalog.flag(setting.key) if section == "serve" else None
        if flag and (name := flag.negates or flag.name) != setting.key:
            self._other_spellings[setting.key] = name
        names = {variable.name for variable in setting.variables()}
        names.update(condition.switch for case in setting.cases for condition in case.when)
        return setting, names, [] if names else self._check(section, setting, ())

    def _check(self, section: str, setting: Setting, switches: tuple[Switch | None, ...]) -> list[Finding]:
        found: dict[Fault, Finding] = {}
        for case in setting.cases:
            for sample in _samples(case, {switch.name: switch for switch in switches if switch}):
                for fault in self._judge.judge(section, setting.key, sample.data):
                    if fault not in found:
                        problem = self._problem(fault, section, setting, case, sample)
                        found[fault] = Finding(fault, section, setting, problem)
        return list(found.values())

    def _problem(self, fault: Fault, section: str, setting: Setting, case: Case, sample: _Sample) -> Problem:
        message, hint = explain(fault, self._judge.catalog, section, setting.key, sample.data)
        place = _place(fault, setting, case.value)
        if fault.kind == "name":
            return fault.rule.problem(message, place, hint=hint)
        return fault.rule.problem(message + sample.when, *dict.fromkeys((*sample.at, place)), hint=hint)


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


def _samples(case: Case, switches: Mapping[str, Switch]) -> Iterator[_Sample]:
    """The case as written, then with the defaults, then with each choice of one switch at a time."""
    if not case.value:
        return
    chosen = {name: equals for name, equals in case.when if equals is not None}
    when = ", ".join(f"{name}={equals}" for name, equals in chosen.items())
    yield _Sample(case.value.data, when and f" (with {when})", tuple(switches[name].at for name in chosen))
    variables = (part for part in case.value.parts if isinstance(part, Variable))
    options = {variable.name: _options(variable, switches.get(variable.name)) for variable in variables}
    first = {name: next(iter(texts)) for name, texts in options.items() if texts}
    for name, texts in options.items():
        for text, places in texts.items():
            with suppress(SpecError):  # text that JSON cannot hold, which is another check's matter
                yield _Sample(bind(case.value, first | {name: text}).data, f" (with {name}={text})", places)


def _options(variable: Variable, switch: Switch | None) -> Mapping[str, tuple[Position, ...]]:
    if not switch:
        return {} if variable.default is None else {variable.default: ()}
    options = {switch.default: (switch.default_at,)} if switch.default else {}
    return options | {choice: (switch.at,) for choice in switch.guard.choices if choice not in options}
