"""Quote text for POSIX shells, and build their conditionals."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from launchspec.base.late_text import NestedDefault, Part, Parts, Variable, literal_text
from launchspec.base.problems import Position
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.launch.model import Case, Condition, Switch

_BARE = re.compile(r"[A-Za-z0-9_@%+:,./-][A-Za-z0-9_@%+=:,./-]*").fullmatch
_IN_DOUBLE_QUOTES = str.maketrans({"\\": "\\\\", '"': '\\"', "$": "\\$", "`": "\\`"})
_CONTINUES_NAME = re.compile(r"[A-Za-z0-9_\[:]|[^\x00-\x7f]").match

# Names that bash, dash or zsh refuse, or give a meaning of their own.
RESERVED = {
    "_", "BASHOPTS", "BASHPID", "BASH_SOURCE", "BASH_VERSINFO", "EPOCHREALTIME", "EPOCHSECONDS", "EUID",
    "FUNCNAME", "GROUPS", "HISTCMD", "IFS", "LINENO", "OPTIND", "PIPESTATUS", "PPID", "RANDOM", "SECONDS",
    "SHELLOPTS", "SRANDOM", "UID",
}  # fmt: skip


def check_not_reserved(name: str, at: Position, hint: str) -> None:
    if name in RESERVED:
        raise Rule.VARIABLE_CLASH.error(f"the shell keeps the name {name} for itself", at, hint=hint)


def quote(text: str) -> str:
    """Quote literal text as one word."""
    if _BARE(text):
        return text
    # The quotes between CR and LF keep git from taking them for a line end.
    return "'" + text.replace("'", "'\\''").replace("\r\n", "\r''\n") + "'"


def escape(text: str) -> str:
    """Escape literal text for use between double quotes."""
    return text.translate(_IN_DOUBLE_QUOTES).replace("\r\n", '\r""\n')


def interpolate(parts: Sequence[Part]) -> str:
    """Format text and variables for use between double quotes."""
    pieces = []
    for part, following in zip(parts, (*parts[1:], ""), strict=False):
        if isinstance(part, str):
            pieces.append(escape(part))
        elif part.default is not None:
            pieces.append(f"${{{part.name}{':' if part.or_empty else ''}-{_default_word(part.default)}}}")
        elif isinstance(following, str) and _CONTINUES_NAME(following):
            pieces.append(f"${{{part.name}}}")
        else:
            pieces.append(f"${part.name}")
    return "".join(pieces)


def _default_word(default: str | NestedDefault) -> str:
    if isinstance(default, NestedDefault):
        return checked_word(default.parts)
    return default if not default or _BARE(default) else f'"{escape(default)}"'


def word(parts: Parts) -> str:
    """Format the parts as one word that is neither split nor globbed."""
    if len(parts) == 1 and isinstance(parts[0], str):
        return quote(parts[0])
    return f'"{interpolate(parts)}"' if parts else "''"


def multiline_word(lines: Sequence[str]) -> str:
    """Join escaped pieces into one double-quoted word, with a space between them and one piece per line."""
    return f'"{lines[0]}"' if len(lines) == 1 else '"\\\n' + " \\\n".join(lines) + '"'


def _test(when: Iterable[Condition], pending: Mapping[str, Switch] | None) -> str:
    """Build a command that succeeds if the conditions are met."""
    tests = []
    for name, equals in when:
        value = word((Variable(name, pending[name].default if pending else None),))
        tests.append(f"[ -n {value} ]" if equals is None else f"[ {value} = {quote(equals)} ]")
    return " && ".join(tests)


def branch(
    cases: Sequence[Case], action: Callable[[Case], str], pending: Mapping[str, Switch] | None = None
) -> str:
    """Build an `if` statement that runs the action of the first matching case. An action may be empty.

    `pending` are switches whose defaults have not been assigned yet when the statement runs.
    """
    arms = [(case.when, action(case)) for case in cases]
    while arms and not arms[-1][1]:
        arms.pop()
    if not arms or not arms[0][0]:
        return arms[0][1] if arms else ""
    clauses = [
        (f"{'elif' if index else 'if'} {_test(when, pending)}; then" if when else "else", command or ":")
        for index, (when, command) in enumerate(arms)
    ]
    one_line = "".join(f"{head} {command}; " for head, command in clauses) + "fi"
    if len(one_line) <= 120 and "\n" not in one_line:
        return one_line
    return "".join(f"{head}\n  {command}\n" for head, command in clauses) + "fi"


def checked_word(parts: Parts) -> str:
    """Format the parts as one word that aborts the shell if a variable without a default is unset."""
    if literal_text(parts) is not None:
        return word(parts)
    return f'"{"".join(map(_checked_part, parts))}"'


def _checked_part(part: Part) -> str:
    if isinstance(part, str) or part.default is not None:
        return interpolate((part,))
    return f"${{{part.name}{':' if part.or_empty else ''}?}}"
