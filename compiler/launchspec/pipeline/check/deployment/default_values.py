"""What the checks of a start read: a launch's evaluated values, and small files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, wraps
from typing import Any, NamedTuple, ParamSpec

from launchspec.base.problems import Problem
from launchspec.catalog.accepted_values import read_json
from launchspec.pipeline.resolve.launch.model import Gpu, Setting
from launchspec.pipeline.resolve.launch.serve_flags import SectionValues, ServeFlags, UnknownValueError

P = ParamSpec("P")
# A file's text, or None where it is not to be had.
Read = Callable[[str], str | None]


class DefaultValues(NamedTuple):
    """A launch with its switches and start-time variables at their defaults. Flags have their full names."""

    serve: ServeFlags
    env: SectionValues
    container: SectionValues
    gpu: Gpu | None
    has_launcher: bool  # it has `vars`, so a program of the user's may add arguments
    written: Mapping[str, Setting]  # what `serve` comes from


def unless_unknown(check: Callable[P, Iterator[Problem]]) -> Callable[P, list[Problem]]:
    """The check, ended by the first value that it needs and that is known only at start."""

    @wraps(check)
    def listed(*arguments: P.args, **keywords: P.kwargs) -> list[Problem]:
        problems: list[Problem] = []
        with suppress(UnknownValueError):
            problems.extend(check(*arguments, **keywords))
        return problems

    return listed


@lru_cache(maxsize=32)
def json_object(text: str | None) -> dict[str, Any]:
    """The object that a text holds, which callers share. It is empty for a missing file or other text."""
    try:
        data = read_json(text or "{}")
    except ValueError:
        return {}
    return data if isinstance(data, dict) else {}


def as_list(data: Any) -> list[Any]:
    return data if isinstance(data, list) else [] if data is None else [data]
