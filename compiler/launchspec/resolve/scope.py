"""What a `$template` sees: one launch's name, axes and final values."""

from __future__ import annotations

from typing import Any

from launchspec.diagnostics import SpecError, suggest
from launchspec.resolve.edits import settle
from launchspec.resolve.layers import serve_path
from launchspec.resolve.merge import EMPTY, State
from launchspec.resolve.operations import Refusal, Undefined
from launchspec.resolve.switches import Switchboard
from launchspec.resolve.template import Lookup, Template
from launchspec.resolve.text import to_json

SECTIONS = ("vars", "env", "serve")
RESERVED = ("name", "node", *SECTIONS)
MAX_CHAIN = 40


class LaunchScope(dict[str, Any]):
    def __init__(self, names: dict[str, Any], state: State, board: Switchboard) -> None:
        super().__init__(names, vars=_VIEWS[0], env=_VIEWS[1], serve=_VIEWS[2])
        self.state = state
        self.board = board
        self._open: list[Template] = []
        self._done: dict[Template, Any] = {}

    def evaluate(self, template: Template) -> Any:
        if template in self._done:
            return self._done[template]
        if template in self._open:
            cycle = self._open[self._open.index(template) :]
            places = sorted((member.at for member in cycle), key=lambda at: (at.file.name, *at[1:]))
            raise SpecError(
                "templates form a cycle: a value needs itself",
                *places,
                hint="a template sees final values; to add to an earlier one, use KEY+",
            )
        if len(self._open) >= MAX_CHAIN:
            raise SpecError(f"templates refer to one another more than {MAX_CHAIN} deep", template.at)
        self._open.append(template)
        try:
            value = self._done[template] = template.evaluate(self)
        finally:
            self._open.pop()
        return value


class _View(Lookup):
    def __init__(self, section: str) -> None:
        self.section = section

    def _key(self, key: str) -> str:
        return ".".join(serve_path(key)) if self.section == "serve" else key

    def has(self, scope: Any, key: str) -> bool:
        key = self._key(key)
        if key in scope.board.effects.get(self.section, ()):
            raise self._late(key)
        return key in scope.state.get(self.section, EMPTY).entries

    def get(self, scope: Any, key: str) -> Any:
        entries = scope.state.get(self.section, EMPTY).entries
        if not self.has(scope, key):
            hint = suggest(self._key(key), entries, f"this launch has no {self.section}")
            if self.section == "serve":
                hint += " (write a dash as _ here)"
            raise Undefined(f"{self.section}.{key} is not set", hint)
        data = settle(entries[self._key(key)].data, scope.evaluate)
        if not isinstance(data, str | int) and not all(isinstance(part, str) for part in to_json(data)):
            raise self._late(key)
        return data

    def _late(self, key: str) -> Refusal:
        return Refusal(
            f"{self.section}.{key} is known only at start", "read switches and variables with $expand"
        )


_VIEWS = [_View(section) for section in SECTIONS]
