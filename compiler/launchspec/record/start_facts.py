"""From what the observers saw in a start to what its specs say."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from launchspec.record.warmup import _machine_of
from launchspec_runtime.cache_layout import PARTS
from launchspec_runtime.observation import Event
from launchspec_runtime.startup.compiled_functions import CALLERS


class Seen(NamedTuple):
    """One start with its traffic."""

    pins: list[Event]
    kernels: list[Event]
    start: list[Event]
    seconds: float = 0  # until it was healthy
    outputs: Sequence[Any] = ()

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


def facts_of(seen: Seen, env: Mapping[str, str], cache: Path) -> dict[str, Any]:
    """A table's `recorded`. `env` is what the server was started with."""
    after_cuda = {event["module"]: event["cuda"] for event in seen.start if event["type"] == "import"}
    given: dict[str, str] = next((one["variables"] for one in seen.start if one["type"] == "spawned"), {})
    inspected = sorted((cache / PARTS["VLLM_CACHE_ROOT"] / "modelinfos").glob("*.json"))
    facts = {
        **_machine_of(seen.kernels),
        "vllm": seen.engine["versions"]["vllm"],
        # Only switches: any other value may be a secret, or differ at every start.
        "engine-env": {
            name: value
            for name, value in sorted(given.items())
            if name not in env and value in ("0", "1") and name != "VLLM_OMP_NUM_THREADS_SET_BY_VLLM"
        },
        "engine-imports": [name for name, is_after in after_cuda.items() if not is_after],
        "engine-imports-after-cuda": [name for name, is_after in after_cuda.items() if is_after],
        "torch-compiled": sorted(seen.compiled & CALLERS.keys()),
        "inspection": {path.name: json.loads(path.read_bytes()) for path in inspected},
    }
    return {key: value for key, value in facts.items() if value}
