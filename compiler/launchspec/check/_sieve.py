"""Finds the few settings that a check has something to say about, among all launches' many."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from launchspec._memo import Memo
from launchspec.resolve._launch.model import Launch, Setting

T = TypeVar("T")


def sift(
    launches: Iterable[Launch], section: str, judge: Callable[[Setting], T | None]
) -> Iterator[tuple[Launch, Setting, T]]:
    """Each setting of that section for which `judge` has a result. It sees each distinct setting once."""
    judged = Memo(lambda setting: (setting, judge(setting)))

    def results(settings: Mapping[str, Setting]) -> list[tuple[Setting, T]]:
        return [(setting, result) for setting, result in judged.each(settings.values()) if result]

    in_section = Memo(results)
    for launch in launches:
        if settings := getattr(launch, section):
            for setting, result in in_section(settings):
                yield launch, setting, result
