"""Recognise guards: shell that only rejects some values of a variable, by `case` or a test for empty."""

from __future__ import annotations

import re
from typing import Any

from launchspec.base.late_text import Variable
from launchspec.importer.draft import Draft
from launchspec.shell.lexer import Token
from launchspec.shell.parser import Command
from launchspec.shell.scope import Plain, Scope
from launchspec.shell.syntax import emptiness_test, is_refusal
from launchspec.shell.words import Choice, Item

# A glob, as the literal pieces around each *.
Glob = tuple[str, ...]


def add_guard(command: Command, scope: Scope, draft: Draft) -> bool:
    """Add a command that only rejects some values of a variable to the draft. Return False for any other."""
    lenient = _guard_of(command) if command.kind == "case" else None
    guard = lenient or (_guard_of(command, empty=False) if command.kind == "case" else None)
    word = command.words[0] if guard else _refused_if_empty(command)
    match scope.attempt(word.segments) if word else None:
        case [Variable(name, default, or_empty) as variable]:
            switch = Variable(name, default or "")
        case _:
            return False
    if guard and (switch in draft.guards or (lenient and default is None and not or_empty)):
        return False
    if guard:
        draft.guards[switch] = Item(guard, scope.at(command.start.offset, 4))
    filled = Variable(name, None, True)
    if lenient or or_empty:
        scope.note_need((variable,), command.start.offset)
    else:
        scope.note_need((Choice(variable, (), (filled,)) if default else filled,), command.start.offset)
    return True


def _refused_if_empty(command: Command) -> Token | None:
    """Return the tested word of `if [ -z "$X" ]; then exit 1; fi`, or of the same with && or ||."""
    if command.kind not in ("if", "&&", "||") or len(command.blocks) != 2:
        return None
    tested, body = emptiness_test(command.blocks[0]), command.blocks[1]
    if len(body) == 1 and body[0].kind == "group":
        body = body[0].blocks[0]
    refuses = body and is_refusal(body[-1]) and all(map(is_message, body[:-1]))
    return tested[0] if tested and refuses and tested[1] == (command.kind != "||") else None


def _guard_of(case: Command, empty: bool = True) -> dict[str, Any] | None:
    """Return the fields of a switch that accepts the same non-empty values as this `case`, or None.

    `empty` says whether the `case` must accept the empty value, as every switch does.
    """
    accepted: list[tuple[Glob, list[Glob]]] = []
    refused: list[Glob] = []
    messages = []
    for arm in case.blocks[0]:
        globs = [glob for word in arm.words if (glob := _glob(word))]
        body = [command for command in arm.blocks[0] if command.start.raw != ":"]
        if arm.kind != "arm" or len(globs) < len(arm.words) or ("", "") in refused:
            return None
        if not body:
            earlier = [glob for glob in refused if empty or glob != ("",)]
            accepted += [(glob, earlier) for glob in globs]
        elif is_refusal(body[-1]) and all(is_message(command) for command in body[:-1]):
            refused += globs
            messages += [_message(command) for command in body[:-1]]
        else:
            return None
    takes_empty = [earlier for glob, earlier in accepted if not any(glob)]
    if ("", "") not in refused or ([] not in takes_empty if empty else takes_empty):
        return None
    accepted = [(glob, earlier) for glob, earlier in accepted if glob != ("",)]
    if accepted and all(len(glob) == 1 and not earlier for glob, earlier in accepted):
        return {"choices": [glob[0] for glob, _ in accepted]}
    patterns = [pattern for glob, earlier in accepted if (pattern := _pattern(glob, earlier))]
    if not accepted or len(patterns) < len(accepted):
        return None
    pattern = "|".join(patterns)
    message = "; ".join(dict.fromkeys(filter(None, messages)))
    return {"pattern": pattern} | ({"hint": f"text that matches {pattern} ({message})"} if message else {})


def _glob(word: Token) -> Glob | None:
    pieces = [""]
    for segment in word.segments:
        if not isinstance(segment, Plain) or (not segment.quoted and re.search(r"[?\[~]", segment.text)):
            return None
        first, *rest = [segment.text] if segment.quoted else segment.text.split("*")
        pieces[-1] += first
        pieces += rest
    return tuple(pieces)


def _pattern(glob: Glob, refused: list[Glob]) -> str | None:
    """Return a regular expression for the glob without the refused ones, or None.

    Only two exceptions to PREFIX* are supported: the prefix alone, and PREFIX*c* for one character c.
    """
    if not refused:
        return ".*".join(map(_escape, glob))
    if glob[1:] != ("",):
        return None
    excluded, repeat = "", "*"
    for other in refused:
        if other == glob[:1]:
            repeat = "+"
        elif len(other) == 3 and other[::2] == glob and re.fullmatch(r"[ !-,./:-@_]", other[1]):
            excluded += other[1]
        else:
            return None
    return f"{_escape(glob[0])}{f'[^{excluded}]' if excluded else '.'}{repeat}"


def _escape(text: str) -> str:
    return re.sub(r"[.\[\\()*+?{|^$]", r"\\\g<0>", text)


def is_message(command: Command) -> bool:
    """Tell whether the command is an `echo` that runs nothing else."""
    return (
        command.kind == "simple"
        and command.start.raw == "echo"
        and all("$(" not in word.raw and "`" not in word.raw for word in command.words)
    )


def _message(echo: Command) -> str:
    """Return what an `echo` prints after its NAME=$NAME:, which the generated file prints by itself."""
    text = " ".join(
        "".join(segment.text if isinstance(segment, Plain) else "\0" for segment in word.segments)
        for word in echo.words[1:]
    )
    return " ".join(text.rpartition("\0")[2].lstrip(":'\" ").split())
