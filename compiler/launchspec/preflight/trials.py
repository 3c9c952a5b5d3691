"""Try changes to a launch in dry starts. Only a change that has passed every step becomes a suggestion."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import NamedTuple, TypeVar

from launchspec.preflight.dry_input import DryRunInput, Settings
from launchspec.preflight.outcome import Outcome

T = TypeVar("T")
R = TypeVar("R")


class Suggestion(NamedTuple):
    """Settings with which the launch passed."""

    settings: Settings
    gpus: int | None = None  # set if it needs more GPUs than before
    is_tight: bool = False

    def __str__(self) -> str:
        text = " and ".join(
            f"without {name}" if value is None else f"with {name}: {_as_yaml(value)}"
            for name, value in self.settings.items()
        ).replace(" and with ", " and ")
        text += f" on {self.gpus} GPUs" if self.gpus else ""
        return f"{text}, though memory is then tight" if self.is_tight else text


def _as_yaml(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def in_parallel(function: Callable[[T], R], items: Iterable[T], jobs: int) -> list[R]:
    """Call a function that makes dry starts for each item. Ctrl-C does not wait for the rest."""
    pool = ThreadPoolExecutor(jobs)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Trials:
    """The dry starts of one launch's search. Past a number of them, every change counts as failed."""

    def __init__(
        self,
        start: DryRunInput,
        failure: Outcome,
        run: Callable[[DryRunInput], Outcome],
        most_starts: int,
        jobs: int = 1,
    ) -> None:
        self.start = start
        self.failure = failure
        self.jobs = jobs
        self._run = run
        self._most_starts = most_starts
        self._tried = {repr(start): failure}

    def on_any_machine(self) -> Trials:
        """Return these trials without the limit of the launch's `gpu.count`."""
        other = copy(self)
        other.start = self.start._replace(gpus=None)
        return other

    def whole(self, settings: Settings) -> Outcome:
        """Take the changed launch through every step."""
        return self._outcome(self.start.changed(settings))

    def probe(self, settings: Settings) -> Outcome:
        """Take the changed launch only as far as is needed to meet the failure again."""
        stops = not self.failure.ended_after_pool
        return self._outcome(self.start.changed(settings)._replace(stops_at_pool=stops))

    def first_that_mends(self, candidates: Iterable[Settings]) -> Suggestion | None:
        """Accept a tight fit too, which has passed every step at the good end of the memory range."""
        for settings in candidates:
            outcome = self.whole(settings)
            if outcome.verdict in ("ok", "tight") and not outcome.has_error:
                return Suggestion(settings, is_tight=outcome.verdict == "tight")
        return None

    def _outcome(self, start: DryRunInput) -> Outcome:
        if (key := repr(start)) not in self._tried:
            # A refusal of the arguments costs next to nothing.
            if sum(one.stage != "arguments" for one in list(self._tried.values())[1:]) >= self._most_starts:
                return Outcome("unknown", "the search has reached its limit of dry starts")
            self._tried[key] = self._run(start)
        return self._tried[key]
