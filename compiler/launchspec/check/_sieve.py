"""Finds the few settings that a check has something to say about, among all launches' many."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain
from typing import TypeVar

from launchspec.resolve._launch.model import Launch, Setting

T = TypeVar("T")


def sift(
    launches: Collection[Launch],
    section: str,
    judge: Callable[[Setting], T | None],
    concerns: Callable[[str], bool] | None = None,
) -> Iterator[tuple[Launch, Setting, T]]:
    """Each setting of that section for which `judge` has a result. It sees each distinct setting once.

    `concerns` picks the keys to look at, which is quicker where they are few.
    """
    sections: list[Mapping[str, Setting]] = [getattr(launch, section) for launch in launches]
    if concerns:
        keys = list(filter(concerns, set[str]().union(*sections)))
        settings = [one[key] for key in keys for one in sections if key in one]
    else:
        settings = list(chain.from_iterable([one.values() for one in sections]))
    distinct = dict(zip(map(id, settings), settings, strict=True))
    results = {number: result for number, setting in distinct.items() if (result := judge(setting))}
    for launch, one in zip(launches, sections, strict=True) if results else ():
        for number in filter(results.__contains__, map(id, one.values())):
            yield launch, distinct[number], results[number]
