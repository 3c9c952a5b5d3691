"""Detect the markers that an unfinished git merge leaves in a file."""

from __future__ import annotations

import re
from pathlib import Path

from launchspec.base.problems import Position, SourceFile
from launchspec.base.rules import Rule

# Prompts for coding models contain SEARCH and REPLACE blocks, which use the same markers as git.
_MARKER = re.compile(r"^(?:(<{7,}|>{7,}) (?!SEARCH|REPLACE)[^<>\r\n]*|(={7,}))\r?$", re.M)
_HINT = "keep the lines that you want, and remove those of <<<<<<<, ======= and >>>>>>>"


def find_conflict(file: SourceFile) -> Position | None:
    """Return the position of the first conflict marker, if the file has a conflict.

    A single marker-like line may be ordinary text, like the `=======` under a heading. Two markers of one
    length in git's order are a conflict, and so is a leftover `<<<<<<< HEAD`.
    """
    if "<<<<<<< " not in file.text and ">>>>>>> " not in file.text:
        return None
    first: dict[str, re.Match[str]] = {}
    for line in _MARKER.finditer(file.text):
        marks = line[1] or line[2]
        first.setdefault(marks, line)
        earlier = (sign * len(marks) for sign in "<=" if sign < marks[0])
        start = next((first[sign] for sign in earlier if sign in first), None)
        if start or line[0].rstrip() == "<<<<<<< HEAD":
            return file.at_offset((start or line).start(), len(marks))
    return None


def refuse_conflict_markers(file: SourceFile, hint: str = _HINT) -> None:
    if at := find_conflict(file):
        raise Rule.MERGE_CONFLICT.error(f"{file.name} holds an unresolved merge conflict", at, hint=hint)


def refuse_conflicts(*generated: Path) -> None:
    """Raise a SpecError if one of these generated files has a conflict. Missing files are skipped."""
    hint = "resolve the conflict in the specs alone, and run `launchspec generate`"
    for path in filter(Path.is_file, generated):
        refuse_conflict_markers(SourceFile(str(path), path.read_bytes().decode(errors="replace")), hint)
