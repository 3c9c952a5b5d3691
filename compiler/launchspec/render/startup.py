"""What a shell checks and reports before a launch's values are set."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from launchspec._rules import Rule
from launchspec.load.parts import Part, Variable
from launchspec.render._quoting import shell
from launchspec.render.templates import Templates
from launchspec.resolve._launch.evaluate import needs_json_escape
from launchspec.resolve._launch.guards import INTEGER
from launchspec.resolve._launch.model import ROOT, Case, Launch, Setting, Switch
from launchspec.resolve._launch.text import WHITESPACE

_SPACES = "*[[:space:]]*"
_JSON_ESCAPES = '*[\\"\\\\[:cntrl:]]*'


class Startup:
    """`stop` is the command that ends a refused start: `return 1` when sourced, `exit 1` in a script."""

    def __init__(self, templates: Templates, stop: str) -> None:
        self._templates = templates
        self._stop = stop
        self._blocks: dict[tuple[Any, ...], Any] = {}

    def checks(self, launch: Launch, unquoted: Iterable[Setting] = ()) -> str:
        """Everything that can refuse a start. It sets only LAUNCHSPEC_ROOT, so a refusal leaves no trace.

        The values of `unquoted` settings become bare words, so they may hold no whitespace.
        """
        if not launch.switches and not launch.reading:
            return ""
        bare = frozenset(map(id, unquoted))
        key = "checks", id(launch.switches), bare, *[id(setting) for _, setting in launch.reading]
        if key not in self._blocks:
            settings = [setting for _, setting in launch.reading]
            lines = (
                line
                for setting in settings
                for line in self._guards(setting, id(setting) in bare, launch.switches)
            )
            variables = [variable.name for setting in settings for variable in setting.variables()]
            values = {
                "switches": [(switch, self._refusal(switch)) for switch in launch.switches.values()],
                "root": ROOT in variables,
                "tables": launch.table_paths,
                "guards": list(dict.fromkeys(filter(None, lines))),
                "stop": self._stop,
            }
            self._blocks[key] = self._templates.render("shell/checks.sh.j2", values)
        return str(self._blocks[key])

    def switches(self, launch: Launch, assigned: Iterable[str] = ()) -> str:
        """Gives each switch its value in effect, and reports. `assigned`: what else the file sets."""
        if not launch.switches and not launch.prefixes:
            return ""
        known: tuple[str, ...] = ()
        if launch.prefixes:
            read = (variable.name for _, setting in launch.reading for variable in setting.variables())
            names = (*launch.switches, *launch.vars, *launch.env, *assigned, *read)
            known = tuple(dict.fromkeys([name for name in names if name.startswith(launch.prefixes)]))
        key = "switches", id(launch.switches), launch.prefixes, known
        if key not in self._blocks:
            switches = launch.switches.values()
            values = {
                "defaults": [
                    f"{s.name}=${{{s.name}-{shell.quote(s.default) if s.default else ''}}}" for s in switches
                ],
                "reports": [line for switch in switches for line in _reports(switch)],
                "prefixes": launch.prefixes,
                "known": known,
            }
            self._blocks[key] = self._templates.render("shell/switches.sh.j2", values)
        return str(self._blocks[key])

    def _refusal(self, switch: Switch) -> str:
        """Only what the caller gave is tested: the default was checked when compiling."""
        name, guard = switch.name, switch.guard
        if name in shell.RESERVED:
            raise Rule.VARIABLE_CLASH.error(
                f"the shell keeps the name {name} for itself", switch.at, hint="rename the switch"
            )
        value = f"${{{name}-}}"
        expects = " ".join(guard.expects.split()).rstrip(".")
        refuse = shell.say(f"{name}=", Variable(name), f" is refused: it must be {expects}, or empty for off")
        refuse += f"; {self._stop}"
        if guard.choices:
            allowed = " | ".join(map(_case_pattern, ("", *guard.choices)))
            return f"case {value} in {allowed}) ;; *)\n  {refuse} ;;\nesac"
        if guard is INTEGER:
            return f"case {value} in - | -0* | 0?* | ?*-* | *[!0123456789-]*)\n  {refuse} ;;\nesac"
        if guard.pattern is not None:
            # A value with a newline can never equal the first line that matches.
            grep = f"LC_ALL=C command grep -Ex -e {shell.quote(guard.pattern)}"
            matched = f"$(printf '%s\\n' \"{value}\" |\n  {grep} | head -n 1)"
            return f'if [ "{value}" != "{matched}" ]; then\n  {refuse}\nfi'
        return ""

    def _guards(self, setting: Setting, bare: bool, switches: Mapping[str, Switch]) -> Iterator[str]:
        def guards(case: Case, of_own: bool) -> Iterator[str]:
            """The guards on the case's own switches pass while those are off, so they need no condition."""
            on = {name for name, _ in case.when}
            for part in case.value.parts if case.value else ():
                if isinstance(part, Variable) and (part.name in on and not part.or_empty) == of_own:
                    yield from self._variable(part, setting, bare, switches.get(part.name))
            for word in case.value.words if case.value and bare and not of_own else ():
                if all(_may_be_empty(part, on) for part in word):
                    given = [_early(part, switches) for part in word if isinstance(part, Variable)]
                    refuse = shell.say(f"{setting.key} becomes an unquoted word, so it cannot be empty")
                    yield f"[ -n {shell.word(tuple(given))} ] ||\n  {{ {refuse}; {self._stop}; }}"

        for case in setting.cases:
            yield from guards(case, True)
        if setting.fixed:
            yield from guards(setting.cases[0], False)
        else:
            yield shell.branch(setting.cases, lambda case: "\n  ".join(guards(case, False)), switches)

    def _variable(
        self, variable: Variable, setting: Setting, bare: bool, switch: Switch | None
    ) -> Iterator[str]:
        name = variable.name
        if variable.default is None and name != ROOT and (variable.or_empty or not switch):
            given = (
                shell.word((Variable(name, switch.default if switch else ""),))
                if variable.or_empty
                else f'"${{{name}+set}}"'
            )
            needed = shell.say(
                f"this launch needs {name} to be set{' and not empty' if variable.or_empty else ''}"
            )
            yield f"[ -n {given} ] ||\n  {{ {needed}; {self._stop}; }}"
        known = [variable.default or "", *((switch.default, *switch.guard.choices) if switch else ())]
        for applies, is_bad, pattern, reason in (
            (bare, WHITESPACE.search, _SPACES, "becomes an unquoted word, so it cannot hold whitespace"),
            (
                variable.in_json,
                needs_json_escape,
                _JSON_ESCAPES,
                "goes into JSON, so it cannot hold a quote, a backslash or a control character",
            ),
        ):
            if applies and any(map(is_bad, known)):
                raise Rule.TARGET_CANNOT_HOLD.error(
                    f"{name} {reason}", setting.at, *([switch.default_at] if switch else [])
                )
            if applies and not (switch and (switch.guard.choices or switch.guard is INTEGER)):
                refuse = shell.say(f"{name} is refused: it {reason}")
                yield f"case ${{{name}-}} in {pattern})\n  {refuse}; {self._stop} ;;\nesac"


def _early(variable: Variable, switches: Mapping[str, Switch]) -> Variable:
    """The variable as it can be read before the switches have their defaults, also under `set -u`."""
    if variable.name in switches:
        return Variable(variable.name, switches[variable.name].default)
    return variable._replace(default=variable.default or "")


def _may_be_empty(part: Part, on: set[str]) -> bool:
    if isinstance(part, str) or part.name in on:
        return False
    return not part.or_empty or part.default == ""


def _case_pattern(text: str) -> str:
    return "'esac'" if text == "esac" else shell.quote(text)


def _reports(switch: Switch) -> Iterator[str]:
    name = switch.name
    report = shell.say(f"{name}=", Variable(name), f" (default: {switch.default or 'off'})")
    yield f'[ "${name}" = {shell.quote(switch.default)} ] || {report}'
    for needed in switch.needs:
        yield f'[ -z "${name}" ] || [ -n "${needed}" ] ||\n  ' + shell.say(
            f"warning: {name} needs {needed}, which is off"
        )
