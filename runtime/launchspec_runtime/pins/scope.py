"""Choose which of one model's pins serves a kernel call, and report the pins that do not fit."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from launchspec_runtime.pins import environment, kernel
from launchspec_runtime.pins.table import Pin, PinError, PinFolder

log = logging.getLogger("launchspec")


class Call(NamedTuple):
    tuner: Any
    key: tuple[Any, ...]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Decision(NamedTuple):
    key: tuple[Any, ...]
    config: Any
    options: dict[str, Any]  # the config as launch arguments
    pin: Pin | None  # None: left to Triton or to FLA's own loader
    constants: dict[str, Any]  # unread constexpr arguments, with the values of the pinned entry
    refusals: list[str]  # why better pins were skipped


class PinScope:
    def __init__(self, folder: PinFolder | None, strict: bool | None = None) -> None:
        self.folder = folder
        self.strict = os.environ.get("LAUNCHSPEC_STRICT", "") not in ("", "0") if strict is None else strict
        self.decisions: dict[tuple[Any, ...], Decision] = {}
        self._warned: set[str] = set()

    def candidates(self, call: Call, refusals: list[str]) -> Iterator[Decision]:
        """Yield the pins that the kernel can use for this call, best first."""
        if self.folder is None:
            return
        found = environment.describe(kernel.package_of(call.tuner))
        for difference in environment.differences(self.folder.recorded, found):
            self._warn_or_raise(f"were {difference}; record them again here")
        for pin in self._matching_pins(self.folder, call):
            try:
                config = kernel.build_config(call.tuner, pin.config, call.args, call.kwargs)
            except ValueError as reason:
                self.refuse(call, str(reason), refusals)
            else:
                if withheld := kernel.not_offered(call.tuner, pin.config):
                    # Not an error even when strict, since a choice made by hand may well work.
                    self._warn(
                        f"set {withheld} for {kernel.name_of(call.tuner)}, which it does not offer on this "
                        "GPU; that may be slow, or give wrong results"
                    )
                constants = _pinned_constants(call, pin)
                yield Decision(call.key, config, config.all_kwargs(), pin, constants, refusals)
        self._warn_or_raise(f"have nothing for {kernel.name_of(call.tuner)}, which is left to the autotuner")

    def refuse(self, call: Call, reason: str, refusals: list[str]) -> None:
        if reason not in refusals:
            refusals.append(reason)
        self._warn_or_raise(f"have a config that {kernel.name_of(call.tuner)} cannot use: {reason}")

    def _matching_pins(self, folder: PinFolder, call: Call) -> Iterator[Pin]:
        name, key = kernel.name_of(call.tuner), kernel.as_json(call.key)
        package, bare = kernel.package_of(call.tuner), call.tuner.base_fn.__name__
        if name in folder.kernels:
            yield from folder.candidates(name, key)
        elif package != "vllm":  # a kernel's name changes when a release moves it under FLA's loader
            yield from folder.candidates(bare if bare in folder.kernels else f"{package}.{bare}", key)
        else:
            # Choices recorded with fla-core serve vLLM's copy of a kernel, but only those that it offers too.
            for pin in folder.candidates(bare, key):
                if kernel.own_config(call.tuner, pin.config) is not None:
                    yield Pin("borrowed", None, pin.config)

    def _warn_or_raise(self, problem: str) -> None:
        if self.strict:
            raise PinError(self._message(problem))
        self._warn(problem)

    def _warn(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            log.warning("launchspec: %s", self._message(problem))

    def _message(self, problem: str) -> str:
        return f"the kernel choices in {self.folder and self.folder.path} {problem}"


def _pinned_constants(call: Call, pin: Pin) -> dict[str, Any]:
    """Return values for the unread constants, so that a similar key reuses the pinned entry's binary.

    FLA's l2norm_fwd_kernel has a block count in its key that the body never reads. If it were passed on
    unchanged, every new length would compile the same code again, and no warmup could cover them all.
    """
    if pin.match != "similar" or pin.key is None:
        return {}
    tuner = call.tuner
    passed = {*tuner.arg_names[: len(call.args)], *call.kwargs}
    names = [name for name in tuner.keys if name in passed and name in tuner.arg_names]
    unread = kernel.unread_constants(tuner)
    return {
        name: value
        for name, value in zip(names, pin.key, strict=False)
        if name in unread and type(value) is int and call.kwargs.get(name, value) != value
    }
