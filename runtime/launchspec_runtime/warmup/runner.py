"""Run a warmup: find each case's specializations, compile them together, and launch the adapters."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from launchspec_runtime.warmup import arguments, cache, offline, progress, shared_kernels
from launchspec_runtime.warmup.adapters import checked_adapter
from launchspec_runtime.warmup.compiling import Batch, CompileJob, hashing_triton, replaced_in_this_thread
from launchspec_runtime.warmup.model import Model
from launchspec_runtime.warmup.names import find_kernel, release_of
from launchspec_runtime.warmup.pool import summary
from launchspec_runtime.warmup.table import NoDeviceError, Parameters, WarmupCase, WarmupError, WarmupGroup


class WarmupFailure(NamedTuple):
    """One error, with the cases of a group that failed with it."""

    group: str
    message: str
    cases: tuple[Parameters, ...]

    def __str__(self) -> str:
        count = len(self.cases)
        return f"{count} case{'s' * (count != 1)} of {self.group} failed: {self.message}"


class WarmupOutcome(NamedTuple):
    cases: int  # that were warmed
    compiled: int  # distinct kernels that had to be compiled
    cached: int  # and those that Triton already had
    seconds: float
    failures: tuple[WarmupFailure, ...]

    def __str__(self) -> str:
        return (
            f"warmed {self.cases} case{'s' * (self.cases != 1)} in {self.seconds:.1f} s: "
            f"{self.compiled} compiled, {self.cached} cached"
        )


class _CaseState:
    def __init__(self, group: WarmupGroup, case: WarmupCase) -> None:
        self.group, self.case = group, case
        self.jobs: list[int] = []
        self.error: str | None = None

    @contextlib.contextmanager
    def recording_error(self) -> Iterator[None]:
        try:
            yield
        except WarmupError as error:
            self.error = str(error)
        except Exception as error:
            self.error = summary(error)


class Warmup:
    """One warmup, which compiles in the background until `finish` waits for it."""

    def __init__(
        self, groups: Sequence[WarmupGroup], model: Model, processes: int, place: tuple[int, int] = (0, 1)
    ) -> None:
        self._began = time.perf_counter()
        self._model = model
        self._items = [
            _CaseState(group, case)
            for group in groups
            if group.kernel or model.generates()
            for case in group.cases
        ]
        self._jobs: list[CompileJob] = []
        self._job_numbers: dict[tuple[int, str], int] = {}
        self._batch: Batch | None = None
        self._can_launch = True
        if self._items:
            with progress.replaying():
                self._start_compiling(processes, place)
        self._planned = time.perf_counter()

    def _start_compiling(self, processes: int, place: tuple[int, int]) -> None:
        from triton import knobs

        if knobs.runtime.interpret:
            for item in self._items:
                if item.group.kernel:
                    item.error = "Triton's interpreter compiles nothing; unset TRITON_INTERPRET"
            self._model = self._model._replace(device=self._model.device or "cpu")
            return
        cache.install()
        driver = _driver()
        self._can_launch = not offline.is_pretending()
        if self._model.device is None and any(item.group.adapter for item in self._items):
            self._model = self._model._replace(device=driver.get_active_torch_device())
        with hashing_triton():
            for item in self._items:
                with item.recording_error():
                    if item.group.kernel:
                        self._add_job(item, find_kernel(item.group.kernel), item.case.parameters)
                    else:
                        self._add_adapter_jobs(item)
        self._batch = Batch(self._jobs, processes, *place)

    def _add_job(self, item: _CaseState, kernel: Any, described: Parameters) -> None:
        try:
            stand_ins = arguments.stand_ins(kernel, described)
        except WarmupError as error:
            raise WarmupError(f"{kernel.__name__}{release_of(kernel.__module__)}: {error}") from None
        unread = shared_kernels.share(kernel)
        read = [pair for pair in described.items() if pair[0] not in unread or type(pair[1]) is not int]
        case = json.dumps(sorted(read))
        number = self._job_numbers.setdefault((id(kernel), case), len(self._jobs))
        if number == len(self._jobs):
            name = f"{kernel.__module__}:{kernel.__name__} {case}"
            self._jobs.append(CompileJob(kernel, stand_ins, name, item.group.seconds))
        item.jobs.append(number)

    def _add_adapter_jobs(self, item: _CaseState) -> None:
        """Run an adapter with its launches intercepted, to find the kernels that they would compile."""
        from triton.runtime.jit import JITFunction

        def on_launch(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
            self._add_job(item, kernel, arguments.describe(kernel, args, kwargs))

        with replaced_in_this_thread(JITFunction, "run", on_launch):
            self._call_adapter(item)

    def _call_adapter(self, item: _CaseState) -> None:
        import torch

        adapter = checked_adapter(item.group.adapter or "", item.case.parameters)
        with torch.inference_mode():
            adapter(self._model, **item.case.parameters)

    def blocks_early_launches(self) -> bool:
        return self._batch is None or self._batch.blocks_early_launches()

    def is_compiling(self) -> bool:
        return self._batch is not None and not self._batch.idle_seconds()

    def finish(self) -> WarmupOutcome:
        # Time that the caller spent after compiling had finished, such as loading a model, is not counted.
        idle = self._batch.idle_seconds() if self._batch else time.perf_counter() - self._planned
        with progress.replaying():
            results = self._batch.finish() if self._batch else []
            for item in self._items:
                errors = (results[number].error for number in item.jobs)
                item.error = item.error or next(filter(None, errors), None)
                if item.group.adapter and not item.error and self._can_launch:
                    with item.recording_error():
                        self._call_adapter(item)

        failed: dict[tuple[str, str], list[Parameters]] = {}
        for item in self._items:
            if item.error and not item.case.guessed:
                failed.setdefault((item.group.name, item.error), []).append(item.case.parameters)
        return WarmupOutcome(
            cases=sum(item.error is None for item in self._items),
            compiled=sum(not result.cached and not result.error for result in results),
            cached=sum(result.cached and not result.error for result in results),
            seconds=time.perf_counter() - self._began - idle,
            failures=tuple(
                WarmupFailure(group, message, tuple(cases)) for (group, message), cases in failed.items()
            ),
        )


def _driver() -> Any:
    from triton.runtime import driver

    try:
        driver.active.get_current_target()
    except RuntimeError as error:
        raise NoDeviceError(f"Triton finds no GPU: {error}") from None
    return driver.active
