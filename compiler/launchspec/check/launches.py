"""Rules that hold for a launch whatever its target."""

from __future__ import annotations

from collections.abc import Iterable

from launchspec.diagnostics import Report, did_you_mean
from launchspec.load.parts import Variable
from launchspec.resolve._launch.model import Launch, Setting, Target
from launchspec.resolve._layers.reader import serve_path


def check_launches(launches: Iterable[Launch], report: Report) -> None:
    for launch in launches:
        for target in launch.targets:
            if "map" in target.options and target.name in ("env", "compose-env"):
                _check_map(launch, target, report)
        for name, switch in launch.switches.items():
            for section in launch.vars, launch.env:
                if name in section and not _passes_through(section[name]):
                    report.error(
                        f"{name} is both a switch and a key with another value",
                        switch.at,
                        section[name].at,
                        hint=f"use defaults: {{{name}: ...}} to change the switch",
                        launch=launch.name,
                    )
        # Compose reads every variable before it sets any, so alone it leaves no doubt.
        if not launch.reading or all(target.name == "compose" for target in launch.targets):
            continue
        for _, setting in launch.reading:
            for variable in setting.variables():
                _check_read(launch, setting, variable, report)


def _check_map(launch: Launch, target: Target, report: Report) -> None:
    """A launch may lack a mapped argument. A name that is no flag, and near one that it has, is a typo."""
    for key in target.options["map"].values():
        flag = serve_path(key.removeprefix("serve."))[0]
        if flag not in launch.serve:
            from launchspec.catalog import load_catalog

            catalog = launch.vllm.catalog if launch.vllm else load_catalog()
            if flag not in catalog.flags and (hint := did_you_mean(flag, launch.serve)):
                message = f"map names {key}, which is no argument of this launch"
                report.warning(message, target.at, hint=hint, launch=launch.name)


def _passes_through(setting: Setting) -> bool:
    """Whether the key only ever gets the value of the variable with its name."""
    values = [case.value.parts for case in setting.cases if case.value and case.value.parts]
    return bool(values) and all(
        len(parts) == 1 and isinstance(parts[0], Variable) and parts[0][:2] == (setting.key, None)
        for parts in values
    )


def _read(variable: Variable, given: str | None) -> str | None:
    """None stands for unset, and as a result for a start that stops."""
    return variable.default if given is None or (variable.or_empty and not given) else given


def _reads_the_same(variable: Variable, setting: Setting) -> bool:
    """Whether the variable reads the same before and after the launch has set it."""
    parts = setting.fixed.parts if setting.fixed else ()
    if len(parts) != 1 or not isinstance(own := parts[0], Variable) or own.name != variable.name:
        return False
    results = ((given, _read(own, given)) for given in (None, ""))
    return all(after is None or _read(variable, after) == _read(variable, given) for given, after in results)


def _check_read(launch: Launch, reader: Setting, variable: Variable, report: Report) -> None:
    """A shell would see the launch's own value, and Compose the caller's."""
    name = variable.name
    if name in launch.switches:
        return
    for section, settings in ("vars", launch.vars), ("env", launch.env):
        other = settings.get(name)
        if other and other is not reader and not _reads_the_same(variable, other):
            report.error(
                f"{reader.key} reads {name} at start, but this launch sets {name} itself",
                reader.at,
                other.at,
                hint=f'to use that value, write {{$template: "{{{{ {section}.{name} }}}}"}}',
                launch=launch.name,
            )
