"""What the targets that write a shell script share: its blocks, and the options `setup` and `after`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from launchspec.pipeline.render.quoting import shell
from launchspec.pipeline.render.shell_assignments import Assignments
from launchspec.pipeline.render.shell_guards import Startup
from launchspec.pipeline.render.templating.templates import Templates
from launchspec.pipeline.resolve.launch.model import ROOT, Case, Launch, Setting, Target
from launchspec.pipeline.resolve.sections import cache

_NEXT_LINE = " \\\n  "
_GOES_ON_THE_LINE = re.compile(r"[&|<>]|[0-9][<>]").match


class Script:
    """The blocks of shell that check the switches, set the environment and start a command."""

    def __init__(self, templates: Templates) -> None:
        self._startup = Startup(templates, "exit 1")
        self._env = Assignments(export=True)

    def blocks(
        self, launch: Launch, start: Iterable[str], exported: Iterable[Setting], on_host: bool = True
    ) -> dict[str, Any]:
        reads_root = any(v.name == ROOT for _, setting in launch.late_settings for v in setting.variables())
        return {
            "checks": self._startup.checks(launch),
            "switches": self._startup.switches(launch),
            "statements": {"env": self._env.render(exported) + (creating_cache(launch) if on_host else "")},
            "start": "\n".join(start),
            "reads_root": reads_root,
            "runtime": launch.needs_runtime and reads_root,
        }


def creating_cache(launch: Launch) -> str:
    """The statement to follow the environment. Where it fails, the runtime takes another folder."""
    return (
        f'\ncommand -p mkdir -p -- "${cache.VARIABLE}" || :'
        if launch.cache and cache.VARIABLE in launch.env
        else ""
    )


def setup_block(target: Target) -> str:
    text = _text(target, "setup")
    return text and f"\n# The spec's own setup.\n{text}\n"


def start_statements(target: Target, command: Iterable[str], settings: Iterable[Setting]) -> Iterator[str]:
    """They fill "$@" from the back with the settings' words, so that the caller's words stay last."""
    runs = [(fixed, list(run)) for fixed, run in groupby(settings, lambda s: s.fixed is not None)]
    first = runs.pop(0)[1] if runs and runs[0][0] else []
    for fixed, run in reversed(runs):
        if fixed:
            yield _with_arguments("set --", run)
        else:
            yield from filter(None, (shell.branch(setting.cases, _put_first) for setting in run[::-1]))
    start = _with_arguments(" ".join(map(shell.quote, target.options.get("command", command))), first)
    if after := _text(target, "after"):
        yield (" " if _GOES_ON_THE_LINE(after) else "\n").join((start, after))
    else:
        yield f"exec {start}"


def _text(target: Target, option: str) -> str:
    given: str | list[str] = target.options.get(option, "")
    return (given if isinstance(given, str) else "\n".join(given)).strip("\n")


def _words(case: Case) -> str:
    return " ".join(map(shell.word, case.value.words)) if case.value else ""


def _put_first(case: Case) -> str:
    words = _words(case)
    return words and f'set -- {words} "$@"'


def _with_arguments(command: str, settings: list[Setting]) -> str:
    return _NEXT_LINE.join([command, *filter(None, (_words(s.cases[0]) for s in settings)), '"$@"'])
