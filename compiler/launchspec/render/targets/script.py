"""The `script` target: a POSIX shell script that starts vLLM, and honours switches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby

from launchspec.render._quoting import shell
from launchspec.render._quoting.comments import comment, header
from launchspec.render._templating.layout import Layout
from launchspec.render._templating.templates import Templates
from launchspec.render.assignments import Assignments
from launchspec.render.output import Output
from launchspec.render.startup import Startup
from launchspec.resolve._launch.model import ROOT, Case, Launch, Setting, Target

_NEXT_LINE = " \\\n  "


class Writer:
    holds = ("env", "serve")

    def __init__(self, target: Target, templates: Templates) -> None:
        self._layout = Layout(target, templates)
        self._command = " ".join(map(shell.quote, target.options.get("command", ("vllm", "serve"))))
        self._startup = Startup(templates, "exit 1")
        self._env = Assignments(export=True)

    def render(self, launch: Launch) -> Iterator[Output]:
        reads_root = any(v.name == ROOT for _, setting in launch.reading for v in setting.variables())
        output = self._layout.output(
            f"{launch.stem}.sh",
            launch,
            header(launch.spec),
            doc=comment(launch.doc),
            checks=self._startup.checks(launch),
            switches=self._startup.switches(launch),
            statements={"env": self._env.render(launch.env.values())},
            start="\n".join(self._start(launch.serve.values())),
            reads_root=reads_root,
            runtime=launch.needs_runtime and reads_root,
        )
        yield output._replace(executable=True)

    def _start(self, settings: Iterable[Setting]) -> Iterator[str]:
        """The statements that start vLLM. They fill "$@" from the back, so the caller's words stay last."""
        runs = [(fixed, list(run)) for fixed, run in groupby(settings, lambda s: s.fixed is not None)]
        first = runs.pop(0)[1] if runs and runs[0][0] else []
        for fixed, run in reversed(runs):
            if fixed:
                yield _with_arguments("set --", run)
            else:
                yield from filter(None, (shell.branch(setting.cases, _put_first) for setting in run[::-1]))
        yield _with_arguments(f"exec {self._command}", first)


def _words(case: Case) -> str:
    return " ".join(map(shell.word, case.value.words)) if case.value else ""


def _put_first(case: Case) -> str:
    words = _words(case)
    return words and f'set -- {words} "$@"'


def _with_arguments(command: str, settings: list[Setting]) -> str:
    return _NEXT_LINE.join([command, *filter(None, (_words(s.cases[0]) for s in settings)), '"$@"'])
