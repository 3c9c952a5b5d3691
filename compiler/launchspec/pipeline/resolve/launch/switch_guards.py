"""Check a switch's value, with the same result as the check in its launch file at start."""

from __future__ import annotations

import os
import re
from functools import cache

from launchspec.base.problems import Position, SpecError
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.launch.model import Guard

INTEGER = Guard(pattern="0|-?[1-9][0-9]*", expects="a whole number")
NUMBER = Guard(pattern=r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?", expects="a number")
_BOOLEAN = Guard(choices=("true", "false"), expects="true or false")
FLAG = Guard(choices=("1",), expects="1")
BY_TYPE = {"integer": INTEGER, "flag": FLAG, "number": NUMBER, "boolean": _BOOLEAN, "true-or-false": _BOOLEAN}

_GREP_SECONDS = 5
# One bracket expression, one escape, or syntax that only other regex dialects have.
_TOKEN = re.compile(r"\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\\.|\(\?|[*+?}][?+]|\{\d{4,}|,\d{4,}\}")


def accepts(guard: Guard, value: str) -> bool:
    if not value:
        return True
    if guard.choices:
        return value in guard.choices
    if guard.pattern is None:
        return True
    if guard is INTEGER or guard is NUMBER:
        return re.fullmatch(guard.pattern, value) is not None
    return "\n" not in value and "\0" not in value and _grep(guard.pattern, value)


def check_pattern(pattern: str, at: Position) -> None:
    """Raise a SpecError unless the pattern is a POSIX extended regex on one line."""
    try:
        if "\n" in pattern or "\0" in pattern:
            raise Rule.BAD_SWITCH.error("a pattern must be one line")
        for token in _TOKEN.findall(pattern):
            escape = re.search(r"\\[dswDSW]" if token[0] == "[" else r"^\\[\w<>`']", token)
            if escape or token[0] not in "[\\":
                raise Rule.BAD_SWITCH.error(
                    f"{escape[0] if escape else token} is not part of POSIX extended regexes",
                    hint="write classes as [0-9] or [[:space:]], and keep repeat counts small",
                )
        _grep(pattern, "")
    except SpecError as error:
        raise SpecError(problem._replace(positions=(at,)) for problem in error.problems) from None


@cache
def _grep(pattern: str, value: str) -> bool:
    """Match with grep itself, since a Python regex might not agree with it."""
    import subprocess

    try:
        done = subprocess.run(
            ["grep", "-Eqx", "-e", pattern],
            input=os.fsencode(f"{value}\n"),
            capture_output=True,
            env=os.environ | {"LC_ALL": "C"},
            timeout=_GREP_SECONDS,
            check=False,
        )
    except OSError as error:
        raise Rule.MISSING_DEPENDENCY.error(
            f"cannot run grep to check a pattern: {error.strerror}", hint="install grep"
        ) from None
    except subprocess.TimeoutExpired:
        raise Rule.BAD_SWITCH.error(
            f"this pattern takes grep over {_GREP_SECONDS} seconds", hint="simplify it"
        ) from None
    if done.returncode not in (0, 1) or done.stderr:
        stderr = done.stderr.decode(errors="replace").strip()
        raise Rule.BAD_SWITCH.error(f"this pattern is not a POSIX extended regex ({stderr})")
    return done.returncode == 0
