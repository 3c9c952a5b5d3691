"""The values that the first release's built-in templates read, for the copies that users keep."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from launchspec.render._quoting.yaml import to_yaml
from launchspec.resolve._launch.model import Launch


class _Section(dict[str, Any]):
    """A section that, printed or tested as a whole, stands for its shell statements."""

    statements = ""

    def __str__(self) -> str:
        return self.statements

    def __bool__(self) -> bool:
        return bool(self.statements)


def add_released_values(values: dict[str, Any], launch: Launch, reads: Callable[[str], bool]) -> None:
    if reads("body") and ("document" in values or "documents" in values):
        values["body"] = to_yaml(*values.get("documents") or [values["document"]])
    if "assignments" in values:
        values["lines"] = [name if text is None else f"{name}={text}" for name, text in values["assignments"]]
    if "statements" in values:
        values["launch"] = launch
        for name in values["statements"].keys() & values.keys():
            values[name] = section = _Section(values[name])
            section.statements = values["statements"][name]
