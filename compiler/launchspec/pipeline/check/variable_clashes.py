"""Rule variable-clash: a variable would have two meanings when a launch starts."""

from __future__ import annotations

from collections.abc import Iterator

from launchspec.base.late_text import NestedDefault, Variable
from launchspec.base.problems import Problem, Report
from launchspec.base.rules import Rule
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.resolve.launch.model import Launch, Setting, Value


def check_variables(subject: Subject, report: Report) -> None:
    for launch in subject.launches:
        for name, switch in launch.switches.items():
            for section in launch.vars, launch.env:
                if name in section and not _passes_through(section[name]):
                    message = f"{name} is both a switch and a key with another value"
                    hint = f"use defaults: {{{name}: ...}} to change the switch"
                    problem = Rule.VARIABLE_CLASH.problem(message, switch.at, section[name].at, hint=hint)
                    report.add(problem, launch)
        reads_first = (subject.abilities(target.name).reads_before_setting for target in launch.targets)
        if launch.late_settings and not all(reads_first):
            for _, setting in launch.late_settings:
                for variable in setting.variables():
                    report.extend(_check_read(launch, setting, variable), launch)


def _own_variable(setting: Setting, value: Value | None) -> Variable | None:
    """Return the variable with the key's name, if that is the whole value."""
    part = value.parts[0] if value and len(value.parts) == 1 else None
    return part if isinstance(part, Variable) and part.name == setting.key else None


def _passes_through(setting: Setting) -> bool:
    """Check that the key only ever gets the value of the variable with the same name."""
    variables = [_own_variable(setting, value) for value in setting.values if value.parts]
    return bool(variables) and all(variable and variable.default is None for variable in variables)


def _expand(variable: Variable, inherited: str | NestedDefault | None) -> str | NestedDefault | None:
    """Return what the variable expands to. None stands for unset, and as a result for a refused start."""
    return variable.default if inherited is None or (variable.or_empty and not inherited) else inherited


def _reads_the_same(variable: Variable, setting: Setting) -> bool:
    """Check that the variable expands to the same text before and after the launch has set it."""
    if not (assigned := _own_variable(setting, setting.fixed)):
        return False
    results = ((inherited, _expand(assigned, inherited)) for inherited in (None, ""))
    return all(
        after is None or _expand(variable, after) == _expand(variable, inherited)
        for inherited, after in results
    )


def _check_read(launch: Launch, reader: Setting, variable: Variable) -> Iterator[Problem]:
    """Refuse to read a variable that the launch sets: a shell would see that value, Compose the caller's."""
    name = variable.name
    sources = [target.options.get("value-from") for target in launch.targets]
    is_intended = sources and all(isinstance(table, dict) and table.get(name) == "env" for table in sources)
    if name in launch.switches or is_intended:
        return
    for section, settings in ("vars", launch.vars), ("env", launch.env):
        other = settings.get(name)
        if other and other is not reader and not _reads_the_same(variable, other):
            yield Rule.VARIABLE_CLASH.problem(
                f"{reader.key} reads {name} at start, but this launch sets {name} itself",
                reader.at,
                other.at,
                hint=f'to use that value, write {{$template: "{{{{ {section}.{name} }}}}"}}',
            )
