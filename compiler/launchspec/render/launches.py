"""Each launch through each of its targets."""

from __future__ import annotations

import importlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Protocol

from launchspec.diagnostics import Position, Report, SpecError, did_you_mean
from launchspec.load.source import Source
from launchspec.render.omissions import check_runtime_is_kept, held
from launchspec.render.output import Output
from launchspec.render.templates import Templates
from launchspec.resolve._launch.model import Launch, Target
from launchspec.write.ownership import has_header

MAX_OUTPUT_BYTES = 2**30
BUILT_IN_TARGETS = (
    "env", "serve", "script", "docker-env", "compose-env", "compose", "kubernetes", "systemd",
)  # fmt: skip


class Writer(Protocol):
    """One target with one set of options. It lives for one run, so it may remember what launches share."""

    @property
    def holds(self) -> Collection[str]: ...

    def render(self, launch: Launch) -> Iterable[Output]: ...


def render_launches(
    launches: Iterable[Launch], source: Source, report: Report, tables: Sequence[Output] = ()
) -> Iterator[Output]:
    """`tables` are the kernel and warmup files, for the targets that carry a copy."""
    writers = _Writers(Templates(source), tables)
    size = 0
    for launch in launches:
        if size > MAX_OUTPUT_BYTES:
            report.error(f"the launch files come to more than {MAX_OUTPUT_BYTES >> 20} MiB", launch.at)
            return
        if launch.needs_runtime:
            check_runtime_is_kept(launch, report)
        for target in launch.targets:
            try:
                writer = writers.made.get(id(target)) or writers.make(target)
                for output in writer.render(held(launch, target, writer.holds)):
                    if not has_header(output.content):
                        raise SpecError(
                            f"the template of target {target.name} leaves out the header",
                            *_places(target),
                            hint="begin it with {{ header }}: that is how launchspec knows its files",
                        )
                    size += len(output.content)
                    yield output
            except SpecError as error:
                report.absorb(error, launch.name)


class _Writers:
    def __init__(self, templates: Templates, tables: Sequence[Output]) -> None:
        self.made: dict[int, Writer] = {}
        self._templates = templates
        self._tables = tables
        self._cluster_names: dict[tuple[str, str], Launch] = {}

    def make(self, target: Target) -> Writer:
        """A target's code is imported only by a project that uses it."""
        own = self._own_templates(target)
        module = target.name.replace("-", "_")
        more: tuple[object, ...] = ()
        if target.name not in BUILT_IN_TARGETS:
            module, more = "own", (own,)
            if not own:
                known = {*BUILT_IN_TARGETS, *(n.split(".")[0] for n in self._templates.own if "/" not in n)}
                listed = f"choose from {', '.join(sorted(known))}, or add the template {target.name}.j2"
                hint = did_you_mean(target.name, known) or listed
                raise SpecError(f'unknown target "{target.name}"', target.at, hint=hint)
        elif unused := [name for name in own if name != f"{target.name}.j2"]:
            raise SpecError(
                f"the template {unused[0]} has the name of the built-in target {target.name}",
                *_places(target),
                hint=f"give it a name of its own, or call it {target.name}.j2 to replace the built-in one",
            )
        elif target.name == "kubernetes":
            more = self._tables, self._cluster_names
        writer: Writer = importlib.import_module(f"launchspec.render.targets.{module}").Writer(
            target, self._templates, *more
        )
        self.made[id(target)] = writer
        return writer

    def _own_templates(self, target: Target) -> list[str]:
        return sorted(n for n in self._templates.own if "/" not in n and n.split(".")[0] == target.name)


def _places(target: Target) -> list[Position]:
    """The default target is written nowhere."""
    return [target.at] if target.at.file.name else []
