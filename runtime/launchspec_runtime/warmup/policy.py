"""The settings of a warmup: its number of processes, and whether a failure warns or raises."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from launchspec_runtime.startup import recorded
from launchspec_runtime.warmup.model import Model
from launchspec_runtime.warmup.pool import MAX_PROCESSES, summary, usable_cores
from launchspec_runtime.warmup.runner import Warmup, WarmupOutcome
from launchspec_runtime.warmup.table import WarmupError, WarmupGroup, WarmupTable, read_table

log = logging.getLogger("launchspec")

# Called with every failure, before it becomes a warning or an error.
listeners: list[Callable[[str], None]] = []
# Called with every table that was read.
table_listeners: list[Callable[[WarmupTable], None]] = []


class Policy:
    def __init__(
        self, strict: bool | None = None, processes: int | None = None, place: tuple[int, int] = (0, 1)
    ):
        """Read unset arguments from the environment. `place` is (rank, workers) on this machine."""
        self.strict = os.environ.get("LAUNCHSPEC_STRICT", "") not in ("", "0") if strict is None else strict
        self._place, workers = place, place[1]
        cores = max(1, min(usable_cores() // workers, MAX_PROCESSES))
        self.processes = processes or self._read_jobs() or cores

    def _read_jobs(self) -> int | None:
        text = os.environ.get("LAUNCHSPEC_JOBS", "").strip()
        if text.isdecimal() and int(text) > 0:
            return int(text)
        if text:
            self.fail(f"LAUNCHSPEC_JOBS is {text!r}, and must be a whole number from 1")
        return None

    def fail(self, *messages: str) -> None:
        for message in messages:
            for listener in listeners:
                listener(message)
            if not self.strict:
                log.warning("launchspec: warmup: %s", message)
        if messages and self.strict:
            raise WarmupError("; ".join(messages))

    @contextlib.contextmanager
    def catching_failures(self) -> Iterator[None]:
        """Report any exception in the block as one warmup failure."""
        try:
            yield
        except Exception as error:
            log.debug("launchspec: warmup failed", exc_info=True)
            self.fail(str(error) if isinstance(error, WarmupError) else summary(error))

    def read(self, paths: Iterable[str | os.PathLike[str]]) -> list[WarmupTable]:
        tables = []
        for path in paths:
            with self.catching_failures():
                tables.append(read_table(path))
                for listener in table_listeners:
                    listener(tables[-1])
        recorded.warn_of_differences(tables)
        return tables

    def start(self, groups: Sequence[WarmupGroup], model: Model) -> Started:
        with self.catching_failures():
            return Started(self, Warmup(groups, model, self.processes, self._place))
        return Started(self, None)


class Started:
    """A warmup that is compiling in the background."""

    def __init__(self, policy: Policy, warmup: Warmup | None) -> None:
        self._policy, self._warmup = policy, warmup
        self._outcome = WarmupOutcome(0, 0, 0, 0.0, ())

    def blocks_early_launches(self) -> bool:
        return self._warmup is None or self._warmup.blocks_early_launches()

    def is_compiling(self) -> bool:
        return self._warmup is not None and self._warmup.is_compiling()

    def finish(self) -> WarmupOutcome:
        """Wait for the compiles and load them. A second call only repeats the outcome."""
        warmup, self._warmup = self._warmup, None
        if warmup is not None:
            with self._policy.catching_failures():
                self._outcome = warmup.finish()
            self._policy.fail(*map(str, self._outcome.failures))
            if self._outcome.cases:
                log.info("launchspec: %s", self._outcome)
        return self._outcome
