"""Slips inside `{...}` that YAML reads as a key with no value, where the author meant no key at all."""

from __future__ import annotations

import re

from launchspec._rules import Rule
from launchspec.diagnostics import SourceFile
from launchspec.load.tree import Event, position_of

# The further pieces of a value: each up to a comma or the closing brace, with no ": " in it.
_PIECES = re.compile(r"(?:, *(?:[^,{}\[\]:#\"']|:(?![ ,}]))+(?=[,}]|$))*")


def refuse_cut_value(file: SourceFile, before: Event | None, key: Event, value: Event) -> None:
    """Raise a SpecError for such a slip. `value` is empty, and `before` is the value of the previous key."""
    end = key.end_mark
    line = file.lines[end.line] if end.line < len(file.lines) else ""
    if value.style or value.tag or line[end.column :].lstrip().startswith(":"):
        return
    if text := getattr(before, "value", ""):
        assert before is not None
        same_line = before.end_mark.line == end.line
        tight = same_line and key.start_mark.column == before.end_mark.column + 1
        if tight or key.style or not before.style:
            rest = _PIECES.match(line, before.end_mark.column) if same_line else None
            whole = text + ((rest and rest[0].rstrip()) or f",{key.value}")
            raise Rule.BAD_YAML.error(
                f'inside {{...}} a comma ends a value, so "{key.value[:60]}" is read as a key of its own',
                position_of(file, key),
                hint=f'put the whole value in quotes, as in "{whole[:100]}"; a key needs a colon and a value',
            )
    if not key.style and (glued := re.match(r"([^:=]+)[:=](.+)", key.value[:100])):
        raise Rule.BAD_YAML.error(
            f'"{glued[0]}" is read as one key with no value',
            position_of(file, key),
            hint=f"write {glued[1]}: {glued[2]}, with a colon and a space",
        )
