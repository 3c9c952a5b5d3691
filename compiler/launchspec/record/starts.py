"""Start a launch under the observers and send it traffic, with a lighter load if it runs out of memory."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from launchspec.base.rules import Rule
from launchspec.record import traffic
from launchspec.record.memory import Overload
from launchspec.record.observe import WARMUP_OBSERVER
from launchspec.record.server import OutOfMemoryError, Progress, RefusedError, Server, serving
from launchspec_runtime.observation import Event, observing, read_events

_START_OBSERVER = "launchspec_runtime.startup.observer"
_OBSERVERS = "launchspec_runtime.pins.observer", WARMUP_OBSERVER, _START_OBSERVER
_MOST_RESTARTS = 4


class ObservedStart(NamedTuple):
    """The events of one start and its traffic, by observer."""

    pins: list[Event]
    kernels: list[Event]
    start: list[Event]
    seconds: float = 0  # until the server was healthy
    outputs: Sequence[Any] = ()  # its greedy answers to fixed prompts
    refused: Mapping[str, str] = MappingProxyType({})  # the error for each kind of sampling that has one

    @property
    def engine(self) -> Event:
        return next(event for event in self.start if event["type"] == "engine")

    @property
    def timed(self) -> list[Event]:
        """The choices that an autotuner made."""
        return [event for event in self.pins if event["match"] == "timed"]

    @property
    def compiled(self) -> set[str]:
        """The functions that torch.compile compiled under traffic."""
        return {event["function"] for event in self.start if event["type"] == "compiled"}


class Starter:
    """Runs the starts of one recording. `overload` is the lightest load that ended the server."""

    def __init__(self, command: Sequence[str], timeout: int, logs: Path, progress: Progress) -> None:
        self._command, self._timeout, self._progress = command, timeout, progress
        self._logs = (logs / f"start-{number}.log" for number in itertools.count(1))
        self._load = traffic.Load()
        self._sent: list[tuple[traffic.Limits, list[traffic.Round]]] = []
        self._last_start: tuple[list[str], Mapping[str, str]] = [], {}
        self.overload: Overload | None = None

    def observe(self, number: int, arguments: list[str], variables: Mapping[str, str]) -> ObservedStart:
        """Start the server and send it traffic. Start 0 is the recording, and later ones check it."""
        self._last_start = arguments, variables
        with observing(_OBSERVERS, variables) as (env, events), contextlib.ExitStack() as running:
            server = running.enter_context(self._serving(arguments, env))
            seconds = server.seconds
            self._progress(f"healthy after {seconds:.0f} s")
            try:
                limits = _server_limits(server, read_events(events[_START_OBSERVER]))
                driver = traffic.Driver(server, limits)
                outputs = driver.outputs()
            except RefusedError as error:
                raise Rule.WORKLOAD_FAILED.error(f"vLLM refused a plain request: {error}") from None
            left = list(traffic.random_rounds(limits, number) if number else traffic.thorough_rounds(limits))
            self._sent.append((limits, left))
            refused = driver.refused
            for restarts in itertools.count():
                rounds = list(map(self._load.applied, left))
                try:
                    driver.drive(rounds, number, self._progress)
                    break
                except OutOfMemoryError as error:
                    if restarts == _MOST_RESTARTS:
                        raise
                    self._lighten(rounds[driver.answered], error)
                left = left[driver.answered :]
                running.close()
                driver = traffic.Driver(running.enter_context(self._serving(arguments, env)), limits)
                driver.refused = refused
            if "greedy" in refused:
                raise Rule.WORKLOAD_FAILED.error(f"vLLM refused a plain request: {refused['greedy']}")
            pins, kernels, start = map(read_events, events.values())
            return ObservedStart(pins, kernels, start, seconds, outputs, refused)

    def replay(self, more: list[str]) -> None:
        """Repeat the last start with more arguments, and send it the too heavy rounds at their full load."""
        arguments, variables = self._last_start
        with observing((), variables) as (env, _), self._serving([*arguments, *more], env) as server:
            for seed, (limits, rounds) in enumerate(self._sent):
                heavy = [requests for requests in rounds if self._load.applied(requests) != requests]
                traffic.Driver(server, limits).drive(heavy, seed, self._progress)

    def _lighten(self, failed: traffic.Round, error: OutOfMemoryError) -> None:
        load = traffic.describe(failed)
        self._progress(f"vLLM ran out of memory at {load}, so starting it again for a lighter load")
        self.overload = Overload(load, error.reason)
        self._load = self._load.below(failed)

    def _serving(
        self, arguments: list[str], env: Mapping[str, str]
    ) -> contextlib.AbstractContextManager[Server]:
        return serving([*self._command, *arguments], env, next(self._logs), self._timeout, self._progress)


def _server_limits(server: Server, start_events: list[Event]) -> traffic.Limits:
    engines = [event for event in start_events if event["type"] == "engine"]
    if not engines:
        hint = "its workers must be on this machine, and --command must keep PYTHONPATH"
        raise Rule.WORKLOAD_FAILED.error(
            "vLLM is healthy, but none of its workers could be observed", hint=hint
        )
    served = server.ask("/v1/models")["data"]
    models = [served[0]["id"], *(model["id"] for model in served if model.get("parent"))]
    return traffic.Limits(models, served[0]["max_model_len"], **engines[0]["settings"])
