"""Read the variables of an existing env file, detecting its dialect: bash, Compose or Docker."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from launchspec.base.late_text import Parts
from launchspec.base.merge_conflicts import refuse_conflict_markers
from launchspec.base.problems import Position, SourceFile, SpecError, suggest
from launchspec.base.rules import Rule
from launchspec.shell.dotenv import read_compose, read_docker
from launchspec.shell.exact import MOVE_THE_LINE, read_bash
from launchspec.shell.scope import Binding, Scope
from launchspec.shell.words import Choice, spell_text

DIALECTS = {"bash": read_bash, "compose": read_compose, "docker": read_docker}

_TAKE_HINT = "list the variables that you want, as in from: {path: FILE, take: [NAME]}"
_LOOKS_LIKE_SHELL = re.compile(r"\A#!.*sh\b|^[ \t]*export[ \t]|^# shellcheck ", re.MULTILINE)


class Assigned(NamedTuple):
    """A variable's value once the whole file is read."""

    parts: Parts
    at: Position  # of the name
    exported: bool


def read_variables(
    file: SourceFile, dialect: str | None = None, take: Collection[str] | None = None
) -> dict[str, Assigned]:
    """Return the variables in file order. With `take`, return only those, and skip unrelated lines."""
    readings = likely_readings(file, dialect)
    require_agreement(readings, take, "set dialect: {} in from")
    scope = next(iter(readings.values()))
    errors = list(scope.effects) if take is None else []
    if scope.unknown_reason and not all(name in scope.entries for name in take or ()):
        errors.append(scope.unknown_reason)
    variables = {}
    for name, (value, at, exported) in scope.entries.items():
        if take is not None and name not in take:
            continue
        if isinstance(value, SpecError):
            errors.append(value)
        elif choice := next((piece for piece in value if isinstance(piece, Choice)), None):
            message = f"how {name} is set depends on whether {choice.variable.name} is empty at start"
            hint = f"{_TAKE_HINT}, or let `launchspec import` turn this one into a switch"
            errors.append(Rule.BAD_ENV_FILE.error(message, at, hint=hint))
        else:
            variables[name] = Assigned(tuple(p for p in value if not isinstance(p, Choice)), at, exported)
    if errors:
        problems = dict.fromkeys(problem for error in errors for problem in error.problems)
        ignoring = f"{MOVE_THE_LINE}; or, to have it ignored, {_TAKE_HINT}"
        raise SpecError(
            problem._replace(hint=ignoring) if problem.hint == MOVE_THE_LINE and take is None else problem
            for problem in problems
        )
    return variables


def likely_readings(file: SourceFile, dialect: str | None = None) -> dict[str, Scope]:
    """Read the file in each dialect that it may have been written for."""
    refuse_conflict_markers(file)
    if dialect is not None:
        if dialect not in DIALECTS:
            raise Rule.BAD_ENV_FILE.error(f'unknown dialect "{dialect}"', hint=suggest(dialect, DIALECTS))
        return {dialect: DIALECTS[dialect](file)}
    readings, failures = {}, []
    for name, read in DIALECTS.items():
        try:
            readings[name] = read(file)
        except SpecError as error:
            failures.append(error)
    plausible = {name: scope for name, scope in readings.items() if not scope.unusual_lines}
    looks_like_shell = _LOOKS_LIKE_SHELL.search(file.text)
    if "bash" in plausible and looks_like_shell:
        return {"bash": plausible["bash"]}
    # Docker accepts nearly anything, so it is no evidence that only Docker can read an unusual file.
    likely = plausible or {name: scope for name, scope in readings.items() if name != "docker"}
    if not likely:
        # The dialect that got furthest is the one the file was meant for.
        raise max(failures[:2], key=lambda error: error.problems[0].positions[0].line)
    return likely


def require_agreement(readings: dict[str, Scope], take: Collection[str] | None, advice: str) -> None:
    """Raise an error if two dialects differ on a value. `advice` is its hint, with {} for their names."""
    (first, scope), *others = readings.items()
    for second, other in others:
        for name in {**scope.entries, **other.entries}:
            ours, theirs = scope.entries.get(name), other.entries.get(name)
            if (take is None or name in take) and _meaning(ours) != _meaning(theirs):
                raise Rule.BAD_ENV_FILE.error(
                    f"cannot tell the dialect of {scope.file.name}: {name} is {_describe(ours)} in {first}, "
                    f"but {_describe(theirs)} in {second}",
                    *[entry.at for entry in (ours, theirs) if entry][:1],
                    hint=advice.format(" or ".join(readings)),
                )


def _meaning(entry: Binding | None) -> object:
    return entry and ("unknown" if isinstance(entry.value, SpecError) else entry.value)


def _describe(entry: Binding | None) -> str:
    if entry is None or isinstance(entry.value, SpecError):
        return "not set" if entry is None else "not known"
    text = spell_text(entry.value)
    return repr(text if len(text) <= 200 else f"{text[:200]}...")
