"""Render a target's template, with the common values that docs/reference/templates.md lists."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from launchspec.base.late_text import Late, Parts, literal_text
from launchspec.base.problems import Position
from launchspec.base.yaml_tree import map_leaves
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.render.quoting import comments
from launchspec.pipeline.render.snapshot import Snapshot
from launchspec.pipeline.render.templating.filters import StartTimeText
from launchspec.pipeline.render.templating.templates import ANY_NAME, Templates
from launchspec.pipeline.resolve.launch.model import Launch, Target, Value

LAUNCH_VALUES: dict[str, Callable[[Launch], object]] = {
    "name": lambda launch: launch.name,
    "node": lambda launch: launch.node or "",
    "stem": lambda launch: launch.stem,
    "axes": lambda launch: dict(launch.axes),
    "tables": lambda launch: launch.table_paths,
    "needs_runtime": lambda launch: launch.needs_runtime,
}
SNAPSHOT_VALUES: dict[str, Callable[[Snapshot], object]] = {
    "options": lambda snapshot: _data(snapshot.target.options, snapshot.target.at),
    "vars": lambda snapshot: _texts(snapshot.vars),
    "env": lambda snapshot: _texts(snapshot.env),
    "args": lambda snapshot: [_text(w, value.at) for value in snapshot.serve.values() for w in value.words],
    "serve": lambda snapshot: {key: _data(v.data, v.at) for key, v in snapshot.serve.items()},
    "container": lambda snapshot: {key: _data(v.data, v.at) for key, v in snapshot.container.items()},
}


class Layout:
    """Renders a target's file from its template, which is `<target>.j2` by default."""

    def __init__(self, target: Target, templates: Templates, template: str = "") -> None:
        self._target = target
        self._templates = templates
        self._template = template or f"{target.name}.j2"
        # A value is computed only if the template reads it, since most cost more than the rest of a file.
        self.names = templates.names_used(self._template)
        self._launch_values = [(name, make) for name, make in LAUNCH_VALUES.items() if self._reads(name)]
        self._snapshot_values = [(name, make) for name, make in SNAPSHOT_VALUES.items() if self._reads(name)]

    def _reads(self, name: str) -> bool:
        return name in self.names or ANY_NAME in self.names

    def output(self, file: str, subject: Launch | Snapshot, header: str = "", **extra: object) -> Output:
        """Render `launch/<file>`. `extra` are this target's own values. `header` defaults to one line."""
        launch = subject.launch if isinstance(subject, Snapshot) else subject
        values: dict[str, Any] = {name: make(launch) for name, make in self._launch_values}
        if self._snapshot_values:
            snapshot = subject if isinstance(subject, Snapshot) else Snapshot(launch, self._target)
            values.update((name, make(snapshot)) for name, make in self._snapshot_values)
        values.update(extra, header=header or comments.header(launch.spec))
        return Output(f"launch/{file}", self._templates.render(self._template, values).encode(), launch.at)


def _text(parts: Parts, at: Position) -> str | StartTimeText:
    text = literal_text(parts)
    return StartTimeText(parts, at) if text is None else text


def _texts(section: Mapping[str, Value]) -> dict[str, str | StartTimeText]:
    return {key: _text(value.parts, value.at) for key, value in section.items()}


def _data(data: Any, at: Position) -> Any:
    return map_leaves(data, lambda leaf: _text(leaf.parts, at) if isinstance(leaf, Late) else leaf)
