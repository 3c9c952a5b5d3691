"""Rule glob-in-arguments: a shell may expand an argument to file names, as it splits SERVE_ARGS."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from launchspec.base.late_text import Parts
from launchspec.base.problems import Position, Report
from launchspec.base.rules import Rule
from launchspec.pipeline.check.relevant_settings import find_settings
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.resolve.launch.model import Setting, Switch
from launchspec.pipeline.resolve.sections.vllm import style_of

_PATTERN = re.compile(r"[*?]|\[.+\]").search
# JSON and URLs are glob patterns too, but no real file matches them.
_HARMLESS = re.compile(r'^\{"|^\[["{\[]|://').search


def check_globs(subject: Subject, report: Report) -> None:
    for launch, setting, _ in find_settings(subject.project.launches.values(), "serve", _may_be_pattern):
        for target in launch.targets if style_of(launch.vllm, setting.key) != "json" else ():
            is_split = subject.packs_unquoted(target, setting.key)
            if is_split and (found := next(_patterns(setting, launch.switches), None)):
                name = target.options.get("args", "SERVE_ARGS")
                problem = Rule.GLOB_IN_ARGUMENTS.problem(
                    f'in `vllm serve ${name}`, a shell replaces "{found[0][:60]}" by the files that match it',
                    found[1],
                    hint=f"start it with sh -fc 'exec vllm serve $0' \"${name}\", and then allow this rule; "
                    "or give the target quote: shell, and use eval",
                )
                report.add(problem, launch)


def _may_be_pattern(setting: Setting) -> bool:
    return bool(setting.variables()) or any(_patterns(setting, {}))


def _patterns(setting: Setting, switches: Mapping[str, Switch]) -> Iterator[tuple[str, Position]]:
    for value in setting.values:
        for word in value.words:
            for text in _texts(word, switches):
                if _PATTERN(text) and not _HARMLESS(text):
                    yield text, value.at


def _texts(word: Parts, switches: Mapping[str, Switch]) -> Iterator[str]:
    """Yield the word with every variable at its default, and then with each choice of each switch."""
    names = [part.name for part in word if not isinstance(part, str) and part.name in switches]
    defaults = {name: switches[name].default for name in names}
    for override in ({}, *({name: choice} for name in names for choice in switches[name].guard.choices)):
        known = defaults | override
        yield "".join(p if isinstance(p, str) else known.get(p.name) or p.default_text or "" for p in word)
