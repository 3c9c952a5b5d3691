"""Provide the names that a `$template` can use: a launch's name, axes and final values."""

from __future__ import annotations

from typing import Any

from launchspec.base.problems import SpecError, suggest
from launchspec.base.rules import Rule
from launchspec.base.value_text import as_text, to_json
from launchspec.base.yaml_reader import MAX_DEPTH
from launchspec.pipeline.resolve.dollar_template.evaluator import Lookup, Template, member
from launchspec.pipeline.resolve.dollar_template.filters_and_operators import (
    MAX_TEXT,
    TemplateError,
    UndefinedError,
)
from launchspec.pipeline.resolve.launch.switches import Switchboard
from launchspec.pipeline.resolve.layers.edits import ABSENT, Path, data_at, settle
from launchspec.pipeline.resolve.layers.merge import EMPTY, State
from launchspec.pipeline.resolve.layers.reader import serve_path

SECTIONS = ("vars", "env", "serve")
RESERVED = ("name", "node", *SECTIONS)
MAX_CHAIN = 40
MAX_READ = 4 * 2**20


class LaunchScope(dict[str, Any]):
    """The names that one launch's templates see. It evaluates each template once, and finds cycles."""

    def __init__(self, names: dict[str, Any], state: State, board: Switchboard) -> None:
        super().__init__(names, vars=_VIEWS[0], env=_VIEWS[1], serve=_VIEWS[2])
        self.state = state
        self.board = board
        self.text_read = 0
        self._in_progress: list[Template] = []
        self._done: dict[Template, Any] = {}
        self._failed: dict[Template, SpecError] = {}

    def evaluate(self, template: Template) -> Any:
        if template in self._done:
            return self._done[template]
        if template in self._failed:
            raise SpecError(self._failed[template].problems)
        if template in self._in_progress:
            cycle = self._in_progress[self._in_progress.index(template) :]
            places = sorted(
                (member.at for member in cycle), key=lambda at: (at.file.name, at.line, at.column)
            )
            raise Rule.BAD_TEMPLATE.error(
                "templates form a cycle: a value needs itself",
                *places,
                hint="a template sees final values; to add to an earlier one, use KEY+",
            )
        if len(self._in_progress) >= MAX_CHAIN:
            raise Rule.PAST_LIMIT.error(
                f"templates refer to one another more than {MAX_CHAIN} deep", template.at
            )
        self._in_progress.append(template)
        try:
            value = self._done[template] = template.evaluate(self)
        except SpecError as error:
            self._failed[template] = error
            raise
        finally:
            self._in_progress.pop()
        return value


class _SectionView(Lookup):
    """The `vars`, `env` or `serve` of the launch whose template is being evaluated."""

    def __init__(self, section: str) -> None:
        self.section = section

    def _path(self, scope: Any, key: str) -> Path:
        path = serve_path(key) if self.section == "serve" else (key,)
        if path[0] in scope.board.effects.get(self.section, ()):
            raise self._known_only_at_start(path[0])
        return path

    def has(self, scope: Any, key: str) -> bool:
        name, *inside = self._path(scope, key)
        entry = scope.state.get(self.section, EMPTY).entries.get(name)
        return entry is not None and data_at(entry.data, tuple(inside)) is not ABSENT

    def get(self, scope: Any, path: list[Any]) -> Any:
        entries = scope.state.get(self.section, EMPTY).entries
        key = as_text(path[0])
        name, *inside = self._path(scope, key)
        path[:1] = inside
        if name not in entries:
            hint = suggest(name, entries, f"this launch has no {self.section}")
            if self.section == "serve":
                hint += " (write a dash as _ here)"
            raise UndefinedError(f"{self.section}.{key} is not set", hint)
        data = entries[name].data
        while path and isinstance(data, dict):
            data = member(data, path.pop(0))
        data = settle(data, scope.evaluate)
        if isinstance(data, str):
            scope.text_read += len(data)
        elif not isinstance(data, int):
            scope.text_read += self._measure(data, key)
        if scope.text_read > MAX_READ:
            raise TemplateError(f"the templates of one launch read more than {MAX_READ >> 20} MiB")
        return data

    def _measure(self, data: Any, key: str) -> int:
        """Return the data's size. Without a limit, lists that include each other could double each time."""
        if _depth(data) > MAX_DEPTH:
            raise TemplateError(f"{self.section}.{key} is nested more than {MAX_DEPTH} levels deep")
        parts = to_json(data)
        if not all(isinstance(part, str) for part in parts):
            raise self._known_only_at_start(key)
        if (size := sum(map(len, parts))) > MAX_TEXT:
            raise TemplateError(f"{self.section}.{key} holds more than {MAX_TEXT >> 10} KiB of text")
        return size

    def _known_only_at_start(self, key: str) -> TemplateError:
        return TemplateError(
            f"{self.section}.{key} is known only at start", "read switches and variables with $expand"
        )


def _depth(data: Any) -> int:
    if not isinstance(data, list | dict):
        return 0
    return 1 + max(map(_depth, data.values() if isinstance(data, dict) else data), default=0)


_VIEWS = [_SectionView(section) for section in SECTIONS]
