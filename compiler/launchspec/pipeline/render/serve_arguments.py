"""Read and change the `vllm serve` arguments that a target depends on."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from launchspec.base.late_text import Late, Parts, Variable
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.launch.model import Case, Launch, Setting, Target, Value
from launchspec.pipeline.resolve.launch.nodes import (
    BACKEND_FLAGS,
    RANK_FLAGS,
    REPLICA_SIZES,
    by_full_name,
    gpus_on_machine,
    whole_number,
)

DEFAULT_PORT = 8000
# For the engine to free its GPUs after the last request.
_SECONDS_TO_EXIT = 30


class Engine:
    """The arguments of one node, under their flags' full names."""

    def __init__(self, launch: Launch, target: Target, serve: Mapping[str, Value]) -> None:
        self.launch = launch
        self.target = target
        self.flags = by_full_name(serve)
        # With no API server, vLLM runs headless whatever that flag says.
        self.headless = self.is_on("headless") or self.text("api-server-count") == "0"

    def is_on(self, flag: str) -> bool:
        return flag in self.flags and self.flags[flag].data is True

    def text(self, flag: str) -> str:
        return self.flags[flag].text if flag in self.flags else ""

    def parts(self, flag: str, default: object) -> Parts:
        return self.flags[flag].parts if flag in self.flags else (str(default),)

    def number(self, flag: str, default: int) -> int:
        if flag not in self.flags:
            return default
        number = whole_number(self.flags[flag].text)
        if number is None:
            raise Rule.TARGET_CANNOT_HOLD.error(
                f"the {self.target.name} target needs serve.{flag} as a number, to write its file",
                self.flags[flag].at,
                hint="write the number, or make it a switch",
            )
        return number

    @property
    def follows(self) -> bool:
        """Whether it joins an engine that another node leads."""
        return self.headless or any(self.text(flag) not in ("", "0") for flag in RANK_FLAGS)

    @property
    def on_ray(self) -> bool:
        return "ray" in map(self.text, BACKEND_FLAGS)

    @property
    def health_port_flag(self) -> tuple[str, int]:
        """The flag, with its default, of the port that answers for all of the node's servers."""
        if self.is_on("data-parallel-multi-port-external-lb"):
            return "data-parallel-supervisor-port", 9256
        return "port", DEFAULT_PORT

    def seconds_to_stop(self) -> int:
        """How long it may take to finish its requests and exit, or 0 where it drops them at once."""
        given = (p if isinstance(p, str) else p.default_text for p in self.parts("shutdown-timeout", 0))
        draining = whole_number("".join(map(str, given)))
        return draining + _SECONDS_TO_EXIT if draining else 0

    def gpus(self, nodes: Sequence[Launch] = ()) -> int | None:
        """How many GPUs it needs on its machine, if that is known. `nodes` are those of its launch."""
        machine = self.launch.gpu and self.launch.gpu.count
        if not self.launch.serve:
            return machine
        if not self.on_ray:
            return gpus_on_machine(self.number, "data-parallel-rank" in self.flags)
        # Ray takes the GPUs from all its machines: evenly, unless one of them has too few for that.
        total = math.prod(self.number(flag, 1) for flag in (*REPLICA_SIZES, "data-parallel-size"))
        share = math.ceil(total / (len(nodes) or 1))
        counts = [node.gpu.count for node in nodes or [self.launch] if node.gpu and node.gpu.count]
        return min(machine, total) if machine and min(counts) < share else share


def with_flag(launch: Launch, flag: str, variable: Variable) -> Launch:
    """The launch, which has arguments, with the flag read from a variable that is sure to be set."""
    old = by_full_name(launch.serve).get(flag)
    like = old or next(iter(launch.serve.values()))
    key, parts = old.key if old else flag, (variable,)
    setting = Setting(
        key, (Case((), Value(Late(parts), parts, ((f"--{flag}",), parts), like.at)),), like.edits
    )
    return replace(without_flag(launch, flag), serve={**launch.serve, key: setting})


def without_flag(launch: Launch, flag: str) -> Launch:
    old = by_full_name(launch.serve).get(flag)
    return replace(
        launch,
        serve={key: setting for key, setting in launch.serve.items() if setting is not old},
        late_settings=tuple(entry for entry in launch.late_settings if entry[1] is not old),
    )
