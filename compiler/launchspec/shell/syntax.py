"""Helpers that look only at the syntax of parsed bash, whatever its variables hold."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from launchspec.shell.lexer import ASSIGNMENT, NAME, Token, assigned_in
from launchspec.shell.parser import Command
from launchspec.shell.scope import Opaque, Plain, Segment, VariableRef

DECLARES = ("export", "readonly", "declare", "typeset", "local")
MAY_SET_ANYTHING = (".", "source", "eval", "trap", "alias", "builtin", "command", "enable", "set", "shopt")
_SETS_ITS_ARGUMENTS = (*DECLARES, "unset", "read", "mapfile", "readarray", "getopts", "let")
_TESTS = (["[", "-n", "]"], ["[", "-z", "]"], ["[[", "-n", "]]"], ["[[", "-z", "]]"])


def unquoted_text(word: Token) -> str:
    """Blank out everything quoted or computed in the word, so that what is left is syntax."""
    return "".join(s.text if isinstance(s, Plain) and not s.quoted else "\0" for s in word.segments)


def expands_braces(word: Token) -> bool:
    inside = unquoted_text(word).partition("{")[2].rpartition("}")[0]
    return "," in inside or ".." in inside


def split_assignments(words: Sequence[Token]) -> tuple[Sequence[Token], Sequence[Token]]:
    """Split a command into its leading NAME=value words and the rest."""
    count = next((index for index, word in enumerate(words) if not ASSIGNMENT.match(word.raw)), len(words))
    return words[:count], words[count:]


def without_prompt(words: Sequence[Token]) -> Sequence[Token]:
    """Drop the `$` that a pasted line may start with."""
    return words[1:] if words and words[0].raw == "$" else words


def exports(words: Sequence[Token]) -> bool:
    """Tell whether a declaration exports its variables, as `export` and `declare -x` do."""
    return bool(words) and (words[0].raw == "export" or any(re.match(r"-\w*x", word.raw) for word in words))


def option_after(options: str, name: Literal["allexport", "nounset"], before: bool = False) -> bool:
    """Tell whether a shell option is on after `set` with these arguments."""
    signs = re.findall(rf"([-+])(?:\w*{'a' if name == 'allexport' else 'u'}|\w*o {name})", options)
    return signs[-1] == "-" if signs else before


def with_home(segments: Sequence[Segment], offset: int, after_colons: bool) -> Iterator[Segment]:
    """Replace a bare ~ with $HOME: at the start and, in an assignment, after each colon."""
    at_start = True
    for index, segment in enumerate(segments):
        if isinstance(segment, Plain) and not segment.quoted:
            fields = re.split("(:)", segment.text) if after_colons else [segment.text]
            for number, field in enumerate(fields, 1):
                if at_start and field.startswith("~"):
                    ends = field == "~" and (number < len(fields) or index + 1 == len(segments))
                    if ends or field.startswith("~/"):
                        yield from (VariableRef("HOME", offset, "-"), Plain(field[1:], False))
                    else:
                        yield Opaque("what this ~ stands for depends on the machine", offset)
                else:
                    yield Plain(field, False)
                at_start = (field == ":" and after_colons) or (at_start and not field)
            continue
        if isinstance(segment, VariableRef) and not segment.quoted:
            segment = segment._replace(word=tuple(with_home(segment.word, offset, after_colons)))
        at_start = False
        yield segment


def is_refusal(command: Command) -> bool:
    """Tell whether the command is `return 1`, `exit 1` or the like."""
    return bool(re.fullmatch(r"(return|exit) [1-9]\d?", " ".join(word.raw for word in command.words)))


def name_of(word: Token) -> str:
    head = ASSIGNMENT.match(word.raw)
    return head[1] if head else word.raw


def assignments_of(command: Command) -> Sequence[Token]:
    """Return the words of a command that only assigns, perhaps after `export`. Any other has none."""
    assignments, rest = split_assignments(command.words[command.start.raw == "export" :])
    return assignments if command.kind == "simple" and not rest and not command.redirected else ()


def as_conditional(command: Command) -> tuple[Token, Sequence[Command], Sequence[Command]] | None:
    """Return the tested word, the assignments for when it is not empty, and those for when it is.

    The forms are `if [ -n "$X" ]; then A=1; else A=2; fi` and `[ -n "$X" ] && A=1`, also with -z.
    """
    if command.kind not in ("if", "&&") or len(command.blocks) > 2 + (command.kind == "if"):
        return None
    test, then, otherwise = (*command.blocks, ())[:3]
    tested = emptiness_test(test)
    inside = (*then, *otherwise)
    hidden = any(re.search(r"\$\{\w+:?=|\$\(\(", word.raw) for inner in inside for word in inner.words)
    if tested is None or hidden or not all(map(assignments_of, inside)):
        return None
    return (tested[0], otherwise, then) if tested[1] else (tested[0], then, otherwise)


def emptiness_test(test: Sequence[Command]) -> tuple[Token, bool] | None:
    """Return the word of `[ -z "$X" ]` or `[ -n "$X" ]`, and whether the test is true if it is empty."""
    words = test[0].words
    form = [word.raw for word in (*words[:2], *words[3:])]
    if len(test) > 1 or test[0].kind != "simple" or form not in _TESTS:
        return None
    splits = form[0] == "[" and any(isinstance(s, VariableRef) and not s.quoted for s in words[2].segments)
    return None if splits else (words[2], form[1] == "-z")


class SideEffects(NamedTuple):
    """The changes that a command might make to the shell that runs it."""

    names: Sequence[str] = ()  # the variables that it may set
    anything: bool = False  # it may set any variable
    # It may give the variables attributes such as read-only, which change what later assignments do.
    lasting: bool = False
    # The file may end here without an error.
    may_leave: bool = False


def side_effects_of(command: Command, functions: Collection[str]) -> SideEffects:
    if command.kind in ("for", "arithmetic"):
        text = " ".join(word.raw for word in command.words)
        return SideEffects((*assigned_in(text), *re.findall(NAME, text)[: command.kind == "for"]))
    if command.kind != "simple":
        return SideEffects()
    assignments, words = split_assignments(command.words)
    if not words:
        return SideEffects([name_of(word) for word in assignments])
    if not all(isinstance(segment, Plain) for segment in words[0].segments):
        return SideEffects(anything=True)
    name = "".join(segment.text for segment in words[0].segments if isinstance(segment, Plain))
    arguments = [word.raw for word in words[1:]]
    if name in functions or (name in MAY_SET_ANYTHING and [name, *arguments[:1]] != ["command", "-v"]):
        return SideEffects(anything=True)
    if name in ("return", "exit", "exec"):
        return SideEffects(may_leave=not is_refusal(command))
    if name in ("cd", "pushd", "popd"):
        return SideEffects(("PWD", "OLDPWD"))
    if name == "printf" and arguments[:1] == ["-v"]:
        arguments = arguments[:2]
    elif name not in _SETS_ITS_ARGUMENTS:
        return SideEffects()
    targets = " ".join(
        word if name == "let" else word.partition("=")[0] for word in arguments if word[0] != "-"
    )
    indirect = (
        "$" in targets
        or "`" in targets
        or (name in DECLARES[2:] and any(re.match(r"-\w*n", a) for a in arguments))
    )
    return SideEffects(re.findall(NAME, targets), indirect, lasting=name in DECLARES[1:])
