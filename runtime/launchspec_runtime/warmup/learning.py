"""Derive warmup cases from an observer's events: the launches seen, plus a few guesses near them."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from launchspec_runtime.observation import Event
from launchspec_runtime.shortcuts import Shortcut
from launchspec_runtime.warmup.arguments import INTEGERS, MULTIPLE, OFFSET, is_pointer
from launchspec_runtime.warmup.table import Parameters

MAX_GUESSES = 48
# A kernel with this few specialized integers gets all their forms, even if none was seen to vary.
_FEW_INTEGERS = 2
# An integer that stayed this large, even for one token of one request, is never 1.
_FAR_FROM_ONE = 8

# Cases, and the extra values to guess for each of their arguments.
_Part = tuple[list[Parameters], dict[str, list[Any]]]


class Learned(NamedTuple):
    kernel: str
    cases: list[Parameters]
    also: dict[str, list[Any]]  # extra values to guess in each case, by argument


def identity(case: Parameters) -> str:
    """Return a key that is equal for equal cases, in any order of arguments. It tells True from 1."""
    return json.dumps(sorted(case.items()))


def learn(
    events: Iterable[Event], max_guesses: int = MAX_GUESSES, *, thorough: bool = False
) -> list[Learned]:
    """Return the cases to warm. `thorough` means that traffic went from one token up to the limits."""
    kernels: dict[str, _KernelLaunches] = {}
    for event in events:
        if "case" in event and event["phase"] != "replay":
            launches = kernels.setdefault(event["kernel"], _KernelLaunches(thorough))
            launches.add(event["case"], event.get("values", {}), event.get("unaligned", ()))
    return [
        Learned(name, cases, also)
        for name in sorted(kernels)
        for cases, also in kernels[name].widen(max_guesses)
    ]


def widened(cases: Iterable[Parameters], also: dict[str, list[Any]]) -> Iterator[Parameters]:
    """Yield each case with every combination of its own values and those in `also`."""
    for case in cases:
        choices = (dict.fromkeys([case[name], *values]) for name, values in also.items())
        for chosen in itertools.product(*choices):
            yield {**case, **dict(zip(also, chosen, strict=True))}


class _KernelLaunches:
    """The observed launches of one kernel."""

    def __init__(self, thorough: bool) -> None:
        self._fewer_guesses = Shortcut.FEWER_GUESSES.is_on
        self._thorough = thorough and self._fewer_guesses
        self._cases: dict[str, Parameters] = {}
        self._values: list[tuple[Parameters, dict[str, int]]] = []
        self._integers: dict[str, set[int]] = {}
        self._unaligned: set[str] = set()

    def add(self, case: Parameters, values: dict[str, int], unaligned: Iterable[str]) -> None:
        self._unaligned.update(unaligned)
        self._cases.setdefault(identity(case), case)
        self._values.append((case, values))
        for name, value in values.items():
            self._integers.setdefault(name, set()).add(value)

    def widen(self, max_guesses: int) -> list[_Part]:
        """Try up to four ways of guessing, widest first, and return the first within `max_guesses`."""
        cases = [self._cases[key] for key in sorted(self._cases)]
        integers, pointers = self._varying_arguments()
        strategies = [(integers, pointers, False), (integers, pointers, True), (integers, set(), True)]
        if len(self._integers) <= _FEW_INTEGERS:
            strategies.insert(0, (set(self._integers) - self._fixed_integers(integers), pointers, False))
        for strategy in strategies:
            parts = self._guess(cases, *strategy)
            if _count_guesses(parts, max_guesses) <= max_guesses:
                return [part if _count_guesses([part], 0) else (part[0], {}) for part in parts]
        return [(cases, {})]

    def _fixed_integers(self, varying: set[str]) -> set[str]:
        """Return the integers that depend on the model: they stayed constant while the traffic varied."""
        if not self._fewer_guesses or not (varying or self._thorough):
            return set()
        return {name for name, values in self._integers.items() if len(values) == 1}

    def _varying_arguments(self) -> tuple[set[str], set[str]]:
        """Return the integers and the pointers that depend on the traffic.

        They changed while all constants and types stayed the same. A stride that differs only between two
        call sites does not count.
        """
        seen: dict[tuple[str, str], set[Any]] = {}
        for case, values in self._values:
            site = identity({name: self._unspecialized(name, value) for name, value in case.items()})
            pointers = {name: value for name, value in case.items() if is_pointer(value)}
            for name, value in {**pointers, **values}.items():
                seen.setdefault((site, name), set()).add(value)
        varying = {name for (_, name), values in seen.items() if len(values) > 1}
        return varying & self._integers.keys(), varying - self._integers.keys()

    def _unspecialized(self, name: str, value: Any) -> Any:
        """Return an argument's type without its specialization on alignment or on being 1."""
        if is_pointer(value):
            return value.removesuffix(OFFSET)
        if name in self._integers and value == 1:
            return "i32"
        return value.removesuffix(MULTIPLE) if name in self._integers and isinstance(value, str) else value

    def _guess(
        self, cases: list[Parameters], integers: set[str], pointers: set[str], by_divisor: bool
    ) -> list[_Part]:
        parts: dict[str, _Part] = {}
        for case in cases:
            also: dict[str, list[Any]] = {}
            for name, value in case.items():
                general = self._unspecialized(name, value)
                if name in pointers and is_pointer(general):
                    also[name] = [general, general + OFFSET]
                elif name in integers and isinstance(general, str) and general in INTEGERS:
                    # Values that all had a common factor, such as tokens times top-k, are assumed to keep it.
                    factor = math.gcd(*self._integers[name]) if by_divisor else 1
                    may_be_one = factor == 1 and not (
                        self._thorough and min(self._integers[name]) >= _FAR_FROM_ONE
                    )
                    forms = [1] * may_be_one + [general] * (factor % 16 != 0) + [general + MULTIPLE]
                    if self._fewer_guesses and name in self._unaligned:
                        forms = [1] * may_be_one + [general]
                    if len(forms) > 1:
                        also[name] = forms
            parts.setdefault(identity(also), ([], also))[0].append(case)
        return list(parts.values())


def _count_guesses(parts: list[_Part], limit: int) -> int:
    """Count the cases that the guesses add. Stop past `limit`, since the product can be huge."""
    seen = {identity(case) for cases, _ in parts for case in cases}
    guessed = set()
    for cases, also in parts:
        for case in widened(cases, also):
            if (key := identity(case)) not in seen:
                guessed.add(key)
            if len(guessed) > limit:
                return len(guessed)
    return len(guessed)
