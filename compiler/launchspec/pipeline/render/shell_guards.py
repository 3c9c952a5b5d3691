"""What a shell checks and reports before a launch's values are set."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from launchspec.base.late_text import Part, Variable
from launchspec.base.memo import Memo
from launchspec.base.rules import Rule
from launchspec.base.value_text import WHITESPACE
from launchspec.pipeline.render.quoting import shell
from launchspec.pipeline.render.templating.templates import GUARDS, Templates
from launchspec.pipeline.resolve.launch.evaluate import needs_json_escape
from launchspec.pipeline.resolve.launch.model import ROOT, Case, Launch, Setting, Switch
from launchspec.pipeline.resolve.launch.switch_guards import INTEGER

_Switches = Mapping[str, Switch]


class ShellGuards:
    """Decides which guards a launch needs. Their text is in the macros of `shell/guards.sh.j2`.

    `stop` is the command that ends a refused start: `return 1` when sourced, `exit 1` in a script.
    """

    def __init__(self, templates: Templates, stop: str) -> None:
        self._templates = templates
        self._macro = partial(templates.call_macro, GUARDS)
        self._stop = stop
        self._checks = Memo(self._render_checks)
        self._switches = Memo(self._render_switches)

    def checks(self, launch: Launch, unquoted: Iterable[Setting] = ()) -> str:
        """Everything that can refuse a start. It sets only LAUNCHSPEC_ROOT, so a refusal leaves no trace.

        The values of `unquoted` settings become bare words, so they may hold no whitespace.
        """
        if not launch.switches and not launch.late_settings:
            return ""
        settings = tuple([setting for _, setting in launch.late_settings])
        return self._checks(launch.switches, settings, tuple(unquoted), tuple(launch.table_paths))

    def switches(self, launch: Launch, assigned: Iterable[str] = ()) -> str:
        """The block that gives each switch its value, and reports. `assigned`: what else the file sets."""
        if not launch.switches and not launch.prefixes:
            return ""
        known: tuple[str, ...] = ()
        if launch.prefixes:
            read = (variable.name for _, setting in launch.late_settings for variable in setting.variables())
            names = (*launch.switches, *launch.vars, *launch.env, *assigned, *read)
            known = tuple(dict.fromkeys([name for name in names if name.startswith(launch.prefixes)]))
        return self._switches(launch.switches, launch.prefixes, known)

    def _render_checks(
        self,
        switches: _Switches,
        settings: tuple[Setting, ...],
        unquoted: tuple[Setting, ...],
        tables: tuple[str, ...],
    ) -> str:
        bare = set(map(id, unquoted))
        guards = (
            line for setting in settings for line in self._guards(setting, id(setting) in bare, switches)
        )
        values = {
            "switches": [(switch, self._refusal(switch)) for switch in switches.values()],
            "root": any(variable.name == ROOT for setting in settings for variable in setting.variables()),
            "tables": list(tables),
            "guards": list(dict.fromkeys(filter(None, guards))),
            "stop": self._stop,
        }
        return self._templates.render("shell/checks.sh.j2", values)

    def _render_switches(self, switches: _Switches, prefixes: tuple[str, ...], known: tuple[str, ...]) -> str:
        values = {
            "defaults": [self._macro("take_default", s.name, s.default) for s in switches.values()],
            "reports": [self._macro("report", s.name, s.default, s.needs) for s in switches.values()],
            "prefixes": prefixes,
            "known": known,
        }
        return self._templates.render("shell/switches.sh.j2", values)

    def _refusal(self, switch: Switch) -> str:
        """The guard on what the caller gives a switch. Its default was checked when compiling."""
        name, guard = switch.name, switch.guard
        if name in shell.RESERVED:
            message = f"the shell keeps the name {name} for itself"
            raise Rule.VARIABLE_CLASH.error(message, switch.at, hint="rename the switch")
        expects = " ".join(guard.expects.split()).rstrip(".")
        if guard.choices:
            return self._macro("one_of", name, guard.choices, expects, self._stop)
        if guard is INTEGER:
            return self._macro("whole_number", name, expects, self._stop)
        return (
            "" if guard.pattern is None else self._macro("matches", name, guard.pattern, expects, self._stop)
        )

    def _guards(self, setting: Setting, bare: bool, switches: _Switches) -> Iterator[str]:
        def guards(case: Case, of_own: bool) -> Iterator[str]:
            """The guards on the case's own switches pass while those are off, so they need no condition."""
            on = {name for name, _ in case.when}
            for part in case.value.parts if case.value else ():
                if isinstance(part, Variable) and (part.name in on and not part.or_empty) == of_own:
                    yield from self._variable(part, setting, bare, switches.get(part.name))
            for word in case.value.words if case.value and bare and not of_own else ():
                if all(_may_be_empty(part, on) for part in word):
                    given = tuple(_early(part, switches) for part in word if isinstance(part, Variable))
                    yield self._macro("word_not_empty", setting.key, shell.word(given), self._stop)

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
        if variable.default is None and name != ROOT:
            if variable.or_empty:
                given = shell.word((Variable(name, switch.default if switch else ""),))
                yield self._macro("not_empty", name, given, self._stop)
            elif not switch:
                yield self._macro("is_set", name, self._stop)
        known = [variable.default_text or "", *((switch.default, *switch.guard.choices) if switch else ())]
        for applies, is_bad, macro, reason in (
            (
                bare,
                WHITESPACE.search,
                "no_whitespace",
                "becomes an unquoted word, so it cannot hold whitespace",
            ),
            (
                variable.in_json,
                needs_json_escape,
                "json_safe",
                "goes into JSON, so it cannot hold a quote, a backslash or a control character",
            ),
        ):
            if applies and any(map(is_bad, known)):
                places = setting.at, *([switch.default_at] if switch else [])
                raise Rule.TARGET_CANNOT_HOLD.error(f"{name} {reason}", *places)
            if applies and not (switch and (switch.guard.choices or switch.guard is INTEGER)):
                yield self._macro(macro, name, reason, self._stop)


def _early(variable: Variable, switches: _Switches) -> Variable:
    """The variable as it can be read before the switches have their defaults, also under `set -u`."""
    if variable.name in switches:
        return Variable(variable.name, switches[variable.name].default)
    return variable._replace(default=variable.default or "")


def _may_be_empty(part: Part, on: set[str]) -> bool:
    if isinstance(part, str) or part.name in on:
        return False
    return not part.or_empty or part.default == ""
