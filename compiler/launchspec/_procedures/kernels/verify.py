"""Run a workload with a model's pins, and find how each kernel got its config."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from launchspec._procedures.observing import kernel_events, read_pins
from launchspec.resolve._kinds.kernels_model import canonical
from launchspec_runtime.observation import Event
from launchspec_runtime.pins import observer

_MATCHES = ("exact", "similar", "default", "borrowed", "timed")


class PinUse(NamedTuple):
    """How a workload used a folder of pins."""

    calls: list[Event]  # one for each kernel and key, the best matches first
    differences: list[str]  # between this machine and the one that recorded the pins
    unused: list[str]  # the pinned kernels that were never called
    device: str | None  # the class that the folder says it was recorded on
    inner_failed: bool = False  # a verification inside the workload

    @property
    def passed(self) -> bool:
        return not (self.differences or self.inner_failed) and all(
            call["match"] != "timed" for call in self.calls
        )


def verify_pins(
    command: Sequence[str], folder: Path, *, fla_only: bool = False, stdout: int | None = None
) -> PinUse:
    """How the workload `command` uses the pins. With `fla_only`, FLA loads them and not the runtime."""
    pinned, path = read_pins(folder), str(folder.absolute())
    variables = {"FLA_CONFIG_DIR": path, "FLA_CACHE_MODE": "full"} if fla_only else {observer.ACTIVATE: path}
    events = kernel_events(command, variables, stdout)
    differences = sorted({text for event in events for text in event["differences"]})
    unused = sorted(pinned.kernels.keys() - {event["kernel"] for event in events})
    return PinUse(_distinct(events), differences, unused, pinned.recorded.get("device"), events.inner_failed)


def _distinct(events: list[Event]) -> list[Event]:
    """Each call once, since the workers of one engine report the same calls."""
    calls: dict[str, Event] = {}
    for event in events:
        call = {field: event[field] for field in ("kernel", "key", "match", "entry", "config", "refusals")}
        calls.setdefault(canonical(call), {**call, "timings": 0})["timings"] += event["timings"]
    return sorted(calls.values(), key=lambda call: (_MATCHES.index(call["match"]), call["kernel"]))
