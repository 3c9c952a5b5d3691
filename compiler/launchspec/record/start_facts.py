"""Derive the `recorded` section of a warmup spec from the events of a vLLM start."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from launchspec.record.warmup import machine_facts
from launchspec_runtime.cache_layout import PARTS
from launchspec_runtime.observation import Event
from launchspec_runtime.startup.compiled_functions import CALLERS


class ObservedStart(NamedTuple):
    """The events of one start and its traffic, by observer."""

    pins: list[Event]
    kernels: list[Event]
    start: list[Event]
    seconds: float = 0  # until the server was healthy
    outputs: Sequence[Any] = ()  # its greedy answers to fixed prompts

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


def recorded_facts(observed: ObservedStart, env: Mapping[str, str], cache: Path) -> dict[str, Any]:
    """Build a warmup table's `recorded` section. `env` is the environment that the server started with."""
    after_cuda = {event["module"]: event["cuda"] for event in observed.start if event["type"] == "import"}
    spawned = (event["variables"] for event in observed.start if event["type"] == "spawned")
    engine_env: dict[str, str] = next(spawned, {})
    inspected = sorted((cache / PARTS["VLLM_CACHE_ROOT"] / "modelinfos").glob("*.json"))
    facts = {
        **machine_facts(observed.kernels),
        "vllm": observed.engine["versions"]["vllm"],
        # Keep only 0 and 1: any other value may be a secret, or differ at every start.
        "engine-env": {
            name: value
            for name, value in sorted(engine_env.items())
            if name not in env and value in ("0", "1") and name != "VLLM_OMP_NUM_THREADS_SET_BY_VLLM"
        },
        "engine-imports": [name for name, is_after in after_cuda.items() if not is_after],
        "engine-imports-after-cuda": [name for name, is_after in after_cuda.items() if is_after],
        "torch-compiled": sorted(observed.compiled & CALLERS.keys()),
        "inspection": {path.name: json.loads(path.read_bytes()) for path in inspected},
    }
    return {key: value for key, value in facts.items() if value}
