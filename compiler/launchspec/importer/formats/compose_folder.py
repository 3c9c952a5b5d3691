"""Read the files that Compose picks up from beside a Compose file: `.env` and the override."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from launchspec.base.late_text import NestedDefault, Variable, default_of
from launchspec.base.phrases import first_few
from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import read_file
from launchspec.importer.draft import Draft
from launchspec.shell.dotenv import passed_through
from launchspec.shell.env_file import likely_readings
from launchspec.shell.scope import Binding, Choice, Text, join_text, known_text, nest_defaults
from launchspec.shell.words import map_texts


def override_beside(file: SourceFile) -> str | None:
    """Return the path of the override file that a plain `docker compose up` merges into this one."""
    folder, name = os.path.split(file.name)
    usual = re.fullmatch(r"((?:docker-)?compose)\.ya?ml", name)
    names = [f"{usual[1]}.override.{suffix}" for suffix in ("yml", "yaml")] if usual else []
    return next(filter(os.path.isfile, (os.path.join(folder, name) for name in names)), None)


def read_dot_env(file: SourceFile) -> dict[str, Binding]:
    """Return the variables of the `.env` beside a Compose file."""
    path = os.path.join(os.path.dirname(file.name), ".env")
    entries = likely_readings(read_file(path), "compose")["compose"].entries if os.path.isfile(path) else {}
    return {name: entry for name, entry in entries.items() if entry.value != passed_through(name)}


def take_defaults(dot_env: Mapping[str, Binding], draft: Draft) -> None:
    """Make the values of `.env` the defaults of the draft's variables. The caller's still come first."""
    # For each variable used: True if an empty value from the caller changes to mean the default of `.env`.
    used: dict[str, bool] = {}

    def with_default(variable: Variable) -> Text:
        value = dot_env[variable.name].value
        if isinstance(value, SpecError):
            raise value
        default = known_text(value)
        differs = variable.or_empty and default not in ("", variable.default)
        used[variable.name] = used.get(variable.name) or differs
        if variable.or_empty and not value:
            return (variable,)
        return (Variable(variable.name, _as_default(value, dot_env[variable.name].at), variable.or_empty),)

    def pieces(text: Text) -> Iterator[str | Variable | Choice]:
        for piece in text:
            if isinstance(piece, Choice):
                variable, on, off = piece
                entry = dot_env.get(variable.name)
                if entry and on == (variable,) and (entry.value or off is None):
                    yield from with_default(variable._replace(or_empty=off is not None))
                else:
                    yield Choice(variable, on and filled(on), off and filled(off))
            elif isinstance(piece, Variable) and piece.name in dot_env:
                yield from with_default(piece)
            elif isinstance(piece, Variable) and isinstance(piece.default, NestedDefault):
                yield piece._replace(default=_as_default(filled(piece.default.parts), draft.at))
            else:
                yield piece

    def filled(text: Text) -> Text:
        return join_text(pieces(text))

    draft.options = map_texts(draft.options, filled)
    draft.change_texts(filled)
    if used:
        first, names = dot_env[next(iter(used))].at, first_few(list(used), 8)
        draft.warn(
            f"Compose reads {first.file.name}, so the spec takes the defaults of {names} from there",
            first,
            hint="the generated file does not read it; check that the spec holds no secret of it",
        )
    if changed := [name for name, differs in used.items() if differs]:
        message = f"where the caller's {first_few(changed, 8)} is empty, the launch takes that default too"
        draft.warn(message, dot_env[changed[0]].at)


def _as_default(value: Text, at: Position) -> str | NestedDefault:
    text = nest_defaults(value)
    parts = [piece for piece in text if not isinstance(piece, Choice)]
    if len(parts) < len(text):
        raise Rule.CANNOT_IMPORT.error(
            "no default of a spec can hold this :+", at, hint="write the value out"
        )
    return default_of(parts)
