"""The filters of every template. docs/reference/templates.md lists them, and users rely on that."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

from jinja2 import Undefined

from launchspec.base.late_text import Parts
from launchspec.base.problems import Position, SpecError
from launchspec.base.rules import Rule
from launchspec.base.value_text import as_text, to_parts
from launchspec.pipeline.render.quoting import compose, shell, systemd
from launchspec.pipeline.render.quoting.comments import comment
from launchspec.pipeline.render.quoting.yaml import fast_yaml, inline_yaml, merged, to_yaml
from launchspec.pipeline.resolve.sections.targets import NOWHERE


class StartTimeText:
    """Text with start-time variables. It cannot be printed, since each format has its own syntax for them."""

    def __init__(self, parts: Parts, at: Position) -> None:
        self.parts = parts
        self.at = at

    def __getattr__(self, name: str) -> Any:
        """Raise the same error for a string method as for printing."""
        raise self._error() if hasattr(str, name) else AttributeError(name)

    def __repr__(self) -> str:
        raise self._error()

    def _error(self) -> SpecError:
        name = next(part.name for part in self.parts if not isinstance(part, str))
        return Rule.BAD_TARGET_TEMPLATE.error(
            f"this value reads {name} at start, and the template writes it as plain text",
            self.at,
            hint="in the template, write it with the filter shell or compose",
        )


def _literal(value: Any) -> Any:
    """Convert a template's value to plain data. A start-time variable or an undefined value is an error."""
    if isinstance(value, StartTimeText | Undefined):
        return str(value)  # raises, saying why
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    return list(map(_literal, value)) if isinstance(value, list | tuple | Iterator) else value


def _for_shell(value: Any) -> str:
    return shell.checked_word(value.parts if isinstance(value, StartTimeText) else to_parts(_literal(value)))


def _for_compose(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _for_compose(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_for_compose, value))
    if isinstance(value, StartTimeText):
        return compose.interpolate(value.parts, value.at)
    return compose.interpolate_data(_literal(value), NOWHERE)


FILTERS: dict[str, Callable[..., Any]] = {
    "shell": _for_shell,
    "in_double_quotes": lambda value: shell.escape(as_text(_literal(value))),
    "compose": lambda value: inline_yaml(_for_compose(value)),
    "systemd": lambda value: systemd.argument(as_text(_literal(value)), NOWHERE),
    "yaml": lambda value: inline_yaml(_literal(value)),
    "yaml_block": lambda value: fast_yaml(value) or to_yaml(_literal(value)),
    "json": lambda value: json.dumps(_literal(value), ensure_ascii=False),
    "merge": merged,
    "comment": comment,
}
