"""Each launch through each of its targets."""

from __future__ import annotations

import importlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Protocol

from launchspec.diagnostics import Report, SpecError, suggest
from launchspec.load.source import Source
from launchspec.render.output import Output
from launchspec.render.templates import Templates
from launchspec.resolve.layers import VALUE_SECTIONS
from launchspec.resolve.model import Launch, Target
from launchspec.write.ownership import has_header

BUILT_IN_TARGETS = ("env",)
_NOTHING: Any = {}


class Writer(Protocol):
    """One target with one set of options. It lives for one run, so it may remember what launches share."""

    holds: Collection[str]

    def render(self, launch: Launch) -> Iterable[Output]: ...


def render_launches(launches: Iterable[Launch], source: Source, report: Report) -> Iterator[Output]:
    templates = Templates(source)
    writers: dict[int, Writer] = {}
    for launch in launches:
        for target in launch.targets:
            try:
                writer = writers.get(id(target)) or writers.setdefault(id(target), _writer(target, templates))
                for output in writer.render(_held(launch, target, writer.holds)):
                    if not has_header(output.content):
                        raise SpecError(
                            f"the template of target {target.name} leaves out the header",
                            hint="begin it with {{ header }}: that is how launchspec knows its files",
                        )
                    yield output
            except SpecError as error:
                report.absorb(error, launch.name)


def _writer(target: Target, templates: Templates) -> Writer:
    if target.name not in BUILT_IN_TARGETS:
        raise SpecError(
            f'unknown target "{target.name}"', target.at, hint=suggest(target.name, BUILT_IN_TARGETS)
        )
    module = importlib.import_module(f"launchspec.render.targets.{target.name.replace('-', '_')}")
    writer: Writer = module.Writer(target, templates)
    return writer


def _held(launch: Launch, target: Target, holds: Collection[str]) -> Launch:
    """The launch without the sections that the target omits."""
    omitted = target.options.get("omit", ())
    for name in VALUE_SECTIONS:
        if name not in holds and name not in omitted and (settings := getattr(launch, name)):
            raise SpecError(
                f"the {target.name} target cannot hold {name}",
                next(iter(settings.values())).at,
                hint=f"to leave it out, write targets: {{{target.name}: {{omit: [{name}]}}}}",
            )
    if not omitted:
        return launch
    reading = tuple(pair for pair in launch.reading if pair[0] not in omitted)
    return launch._replace(reading=reading, **dict.fromkeys(omitted, _NOTHING))
