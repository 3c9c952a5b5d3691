"""A user's template as a target. What it is given here is public, and listed in docs/targets.md."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

from jinja2 import TemplateSyntaxError, Undefined, meta, nodes

from launchspec._rules import Rule
from launchspec.diagnostics import Position, SpecError
from launchspec.load.parts import Parts, literal_text
from launchspec.load.tree import map_leaves
from launchspec.render._quoting import compose as compose_text
from launchspec.render._quoting import systemd as systemd_text
from launchspec.render._quoting.shell import checked_word
from launchspec.render._quoting.yaml import inline_yaml
from launchspec.render.output import Output
from launchspec.render.snapshot import Snapshot
from launchspec.render.templates import Templates
from launchspec.resolve._launch.model import Late, Launch, Target, Value
from launchspec.resolve._launch.text import to_parts
from launchspec.validate.names import check_name

# A template holds a section when it names one of these.
_SECTION_OF = {"vars": "vars", "env": "env", "serve": "serve", "args": "serve", "container": "container"}


class StartTimeText:
    """Text with start-time variables. Each consumer spells them its own way, so it cannot be printed."""

    def __init__(self, parts: Parts, at: Position) -> None:
        self.parts = parts
        self.at = at

    def __getattr__(self, name: str) -> Any:
        """A method of text fails as printing does."""
        raise self._refusal() if hasattr(str, name) else AttributeError(name)

    def __repr__(self) -> str:
        raise self._refusal()

    def _refusal(self) -> SpecError:
        name = next(part.name for part in self.parts if not isinstance(part, str))
        return Rule.BAD_TARGET_TEMPLATE.error(
            f"this value reads {name} at start, and the template writes it as plain text",
            self.at,
            hint="in the template, write it with the filter shell or compose",
        )


class Writer:
    def __init__(self, target: Target, templates: Templates, files: Sequence[str]) -> None:
        self._target = target
        self._templates = templates
        self._files = files
        for file in files:
            check_name("template", file, target.at)
            if file.lower().endswith(".json.j2") or file.lower() == "json.j2":
                raise Rule.BAD_TARGET_TEMPLATE.error(
                    f"the template {file} would write JSON, which has no place for the header",
                    target.at,
                    hint="write YAML, or another format with # comments",
                )
        self.holds = {_SECTION_OF[name] for name in _names_used(templates, files) if name in _SECTION_OF}
        self._filters = {
            "shell": lambda value: checked_word(_parts(value)),
            "compose": lambda value: inline_yaml(self._for_compose(value)),
            "systemd": lambda value: systemd_text.argument(_text(value), target.at),
            "yaml": lambda value: inline_yaml(_plain(value)),
            "json": lambda value: json.dumps(_plain(value), ensure_ascii=False),
        }

    def render(self, launch: Launch) -> Iterator[Output]:
        options = self._target.options
        snapshot = Snapshot(launch, self._target, options.get("root"))
        values = {
            "header": snapshot.heading(),
            "name": launch.name,
            "node": launch.node or "",
            "axes": dict(launch.axes),
            "options": _data(options, self._target.at),
            "vars": _texts(snapshot.vars),
            "env": _texts(snapshot.env),
            "serve": {key: _data(value.data, value.at) for key, value in snapshot.serve.items()},
            "args": [_value(word, value.at) for value in snapshot.serve.values() for word in value.words],
            "container": {key: _data(value.data, value.at) for key, value in snapshot.container.items()},
            "tables": launch.table_paths,
            "needs_runtime": launch.needs_runtime,
        }
        self._templates.environment.filters.update(self._filters)
        for file in self._files:
            text = self._templates.render(file, values)
            path = f"launch/{launch.stem}.{posixpath.splitext(file)[0]}"
            yield Output(path, text.encode(), launch.at, executable=text.startswith("#!"))

    def _for_compose(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._for_compose(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self._for_compose, value))
        if isinstance(value, StartTimeText):
            return compose_text.interpolate(value.parts, value.at)
        return compose_text.interpolate_data(_plain(value), self._target.at)


def _names_used(templates: Templates, files: Sequence[str]) -> set[str]:
    """By the templates and by those that they include."""
    environment = templates.environment
    assert environment.loader
    names: set[str] = set()
    queue = list(files)
    for file in queue:
        try:
            tree = environment.parse(environment.loader.get_source(environment, file)[0])
            names.update(node.name for node in tree.find_all(nodes.Name))
        except TemplateSyntaxError:
            return set(_SECTION_OF)  # rendering it says what is wrong, and where
        referenced = meta.find_referenced_templates(tree)
        queue += [name for name in referenced if name in templates.own and name and name not in queue]
    return names


def _value(parts: Parts, at: Position) -> str | StartTimeText:
    text = literal_text(parts)
    return StartTimeText(parts, at) if text is None else text


def _texts(section: dict[str, Value]) -> dict[str, str | StartTimeText]:
    return {key: _value(value.parts, value.at) for key, value in section.items()}


def _data(data: Any, at: Position) -> Any:
    return map_leaves(data, lambda leaf: _value(leaf.parts, at) if isinstance(leaf, Late) else leaf)


def _plain(value: Any) -> Any:
    """Data that is known now."""
    if isinstance(value, StartTimeText | Undefined):
        return str(value)  # raises, saying why
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple | Iterator) else value


def _parts(value: Any) -> Parts:
    return value.parts if isinstance(value, StartTimeText) else to_parts(_plain(value))


def _text(value: Any) -> str:
    return "".join(map(str, to_parts(_plain(value))))
