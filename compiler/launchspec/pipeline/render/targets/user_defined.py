"""Render a user-defined target from the user's templates."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence

from launchspec.base.rules import Rule
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.render.snapshot import Snapshot
from launchspec.pipeline.render.templating.templates import Layout, Templates
from launchspec.pipeline.resolve.launch.model import Launch, Target
from launchspec.pipeline.validate.names import check_name

# A template supports a section if it reads one of these values.
_SECTION_OF = {"vars": "vars", "env": "env", "serve": "serve", "args": "serve", "container": "container"}


class Writer:
    def __init__(self, target: Target, templates: Templates, files: Sequence[str]) -> None:
        for file in files:
            check_name("template", file, target.at)
            if file.lower().endswith(".json.j2") or file.lower() == "json.j2":
                raise Rule.BAD_TARGET_TEMPLATE.error(
                    f"the template {file} would write JSON, which has no place for the header",
                    target.at,
                    hint="write YAML, or another format with # comments",
                )
        self._target = target
        self._layouts = {posixpath.splitext(file)[0]: Layout(target, templates, file) for file in files}
        names = {name for layout in self._layouts.values() for name in layout.names}
        self.sections = {section for name, section in _SECTION_OF.items() if name in names}

    def render(self, launch: Launch) -> Iterator[Output]:
        snapshot = Snapshot(launch, self._target, self._target.options.get("root"))
        for suffix, layout in self._layouts.items():
            output = layout.output(f"{launch.stem}.{suffix}", snapshot, snapshot.heading())
            yield output._replace(executable=output.content.startswith(b"#!"))
