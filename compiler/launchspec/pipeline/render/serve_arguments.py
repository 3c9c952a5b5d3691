"""Read and change the `vllm serve` arguments that a target depends on."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from launchspec.base.late_text import Late, Parts, Variable
from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.launch import serve_flags
from launchspec.pipeline.resolve.launch.model import Case, Launch, Setting, Target, Value
from launchspec.pipeline.resolve.launch.nodes import RANK_FLAGS

DEFAULT_PORT = 8000
# For the engine to free its GPUs after the last request.
_SECONDS_TO_EXIT = 30


class Engine:
    """One node's flags, with what a target needs to know to start, probe and stop it."""

    def __init__(self, launch: Launch, target: Target, serve: Mapping[str, Value]) -> None:
        self.launch = launch
        self.target = target
        self.flags = serve_flags.ServeFlags.of(serve)

    def parts(self, flag: str, default: object) -> Parts:
        return self.flags[flag].parts if flag in self.flags else (str(default),)

    def number(self, flag: str, default: int) -> int:
        """Return a number that the target must write into its file, or raise a SpecError."""
        number = self.flags.number(flag, default)
        if number is None:
            raise self._not_a_number(flag)
        return number

    def _not_a_number(self, flag: str) -> SpecError:
        return Rule.TARGET_CANNOT_HOLD.error(
            f"the {self.target.name} target needs serve.{flag} as a number, to write its file",
            self.flags[flag].at,
            hint="write the number, or make it a switch",
        )

    @property
    def follows(self) -> bool:
        """True if the node joins an engine that another node leads."""
        return self.flags.headless or any(self.flags.written(flag) not in ("", "0") for flag in RANK_FLAGS)

    @property
    def health_port_flag(self) -> tuple[str, int]:
        """The flag, with its default, of the port that reports the health of all the node's servers."""
        if self.flags.is_on("data-parallel-multi-port-external-lb"):
            return "data-parallel-supervisor-port", 9256
        return "port", DEFAULT_PORT

    def seconds_to_stop(self) -> int:
        """Return how long the server may take to finish its requests and exit, or 0 if it drops them."""
        parts = self.parts("shutdown-timeout", 0)
        texts = (part if isinstance(part, str) else part.default_text for part in parts)
        draining = serve_flags.whole_number("".join(map(str, texts)))
        return draining + _SECONDS_TO_EXIT if draining else 0

    def gpus(self, nodes: Sequence[Launch] = ()) -> int | None:
        """Count the GPUs that the node needs, if that is known. `nodes` are all those of its launch."""
        available = self.launch.gpu and self.launch.gpu.count
        if not self.launch.serve:
            return available
        try:
            if not self.flags.ray_flag:
                return self.flags.gpus()
            total = self.flags.total_gpus()
        except serve_flags.UnknownValueError as error:
            raise self._not_a_number(error.name) from None
        # Ray takes the GPUs from all its machines: evenly, unless one of them has too few for that.
        share = math.ceil(total / (len(nodes) or 1))
        counts = [node.gpu.count for node in nodes or [self.launch] if node.gpu and node.gpu.count]
        return min(available, total) if available and min(counts) < share else share


def with_flag(launch: Launch, flag: str, variable: Variable) -> Launch:
    """Return the launch with the flag read from a variable that is sure to be set. It must have `serve`."""
    old = serve_flags.by_full_name(launch.serve).get(flag)
    origin = old or next(iter(launch.serve.values()))  # lends its position to the new setting
    key, parts = old.key if old else flag, (variable,)
    value = Value(Late(parts), parts, ((f"--{flag}",), parts), origin.at)
    setting = Setting(key, (Case((), value),), origin.edits)
    return replace(without_flag(launch, flag), serve={**launch.serve, key: setting})


def without_flag(launch: Launch, flag: str) -> Launch:
    old = serve_flags.by_full_name(launch.serve).get(flag)
    return replace(
        launch,
        serve={key: setting for key, setting in launch.serve.items() if setting is not old},
        late_settings=tuple(entry for entry in launch.late_settings if entry[1] is not old),
    )
