"""Which of a draft's start-time variables become switches."""

from __future__ import annotations

import dataclasses

from launchspec.base.late_text import NestedDefault, Variable, with_nested
from launchspec.base.problems import Position
from launchspec.importer.draft import Draft
from launchspec.pipeline.render.targets.registry import abilities_of
from launchspec.shell.scope import Choice, nest_defaults
from launchspec.shell.words import Item, map_texts, variables_in


def find_switches(draft: Draft) -> dict[str, Item]:
    """Those variables that are read as ${NAME-default} with one default, or are tested for being empty."""
    if not abilities_of(draft.target).switches:
        return {}
    uses: dict[str, dict[Variable, Position]] = {}
    wanted = {variable.name for variable in draft.guards}
    for text, at in [*draft.texts(), *(((variable,), guard.at) for variable, guard in draft.guards.items())]:
        wanted.update(piece.variable.name for piece in text if isinstance(piece, Choice))
        for variable in variables_in(text):
            uses.setdefault(variable.name, {}).setdefault(variable, at)
    defaults = (variable for ways in uses.values() for variable in ways)
    nested = {
        one.name for way in defaults if isinstance(way.default, NestedDefault) for one in with_nested(way)
    }
    switches = {}
    for name, ways in uses.items():
        # $expand can say what an empty switch gives, with :- or :?.
        plain = {way: at for way, at in ways.items() if not (way.or_empty and name in wanted)}
        if len(plain) != 1 or name in nested:
            continue
        [(variable, at)] = plain.items()
        declared = any(draft.items.get((section, name)) == ((variable,), at) for section in ("vars", "env"))
        explicit = declared and f"${{{name}-" in at.file.lines[at.line - 1]
        if (
            variable.default is not None
            and not variable.or_empty
            and (variable.default or name in wanted or explicit)
        ):
            switches[name] = Item(variable, at)
    return switches


def never_empty(draft: Draft) -> set[str]:
    """The variables that have a default, and stop the start where they are set but empty."""
    return {
        piece.variable.name
        for text, _ in draft.needs
        for piece in text
        if isinstance(piece, Choice) and piece.off == (Variable(piece.variable.name, None, True),)
    }


def with_nested_defaults(draft: Draft) -> Draft | None:
    """The draft with no switch for a default that reads another variable, if it has such a default."""
    if all(nest_defaults(text) == text for text, _ in draft.texts()):
        return None
    nested = dataclasses.replace(draft, warnings=list(draft.warnings))
    nested.change_texts(nest_defaults)
    nested.options = map_texts(draft.options, nest_defaults)
    nested.needs = [Item(nest_defaults(text), at) for text, at in draft.needs]
    return nested
