"""Compiles specializations into Triton's disk cache across cores, then loads them into this process."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from launchspec_runtime.warmup.pool import Pool, summary


class Job(NamedTuple):
    kernel: Any
    arguments: dict[str, Any]

    def compile(self) -> Any:
        return self.kernel.run(grid=None, warmup=True, **self.arguments)


class Result(NamedTuple):
    job: int
    cached: bool
    error: str | None


class _NotCachedError(Exception):
    pass


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def hashing_triton() -> Iterator[None]:
    """Hashes Triton's 400 MB library beside the block, since its first look at the cache needs that."""
    from triton.runtime.cache import triton_key

    thread = threading.Thread(target=triton_key)
    thread.start()
    try:
        yield
    finally:
        thread.join()


class Batch:
    """Loads the jobs that are cached and starts on the others. `finish` waits for those."""

    def __init__(self, jobs: Sequence[Job], processes: int, start: float = 0.0) -> None:
        """Begins, leaving the share `start` of the jobs for last, so workers with one cache split them."""
        self._jobs = jobs
        self._results: list[Result] = []
        self._missing: list[int] = []
        self._pool: Pool | None = None
        self._launchers = 0
        with _only_from_cache():
            for index, job in enumerate(jobs):
                try:
                    self._results.append(Result(index, True, _load(job)))
                except _NotCachedError:
                    self._missing.append(index)
        cut = int(len(self._missing) * start)
        self._missing = self._missing[cut:] + self._missing[:cut]
        if processes > 1 and self._missing:
            # Without a fork, `finish` compiles them in turn.
            with contextlib.suppress(OSError):
                self._start(processes)

    def _start(self, processes: int) -> None:
        import triton.compiler.code_generator  # noqa: F401  (once here, and not in every fork)
        from triton.runtime import driver

        missing = [self._jobs[index] for index in self._missing]
        # Up to Triton 3.6 each signature has a launcher in C, which can be built beside its kernel.
        launchers = {(id(job.kernel), _signature(job)): job for job in missing}.values()
        tasks: list[Callable[[], object]] = [functools.partial(_build_launcher, job) for job in launchers]
        self._launchers = len(tasks)
        tasks += [job.compile for job in missing]
        prepare = functools.partial(_leave_the_gpu, _ForkedDriver(driver.active))
        self._pool = Pool(lambda index: tasks[index](), len(tasks), processes, prepare)

    def finish(self) -> list[Result]:
        for index, error in self._ended():
            self._results.append(Result(index, False, error or _load(self._jobs[index])))
        return sorted(self._results)

    def _ended(self) -> Iterator[tuple[int, str | None]]:
        if self._pool is None:
            yield from ((index, None) for index in self._missing)
            return
        # Loading a kernel whose launcher is still being built would build that a second time.
        building, held = self._launchers, []
        for number, error in self._pool.results():
            if number < self._launchers:
                building -= 1
            else:
                held.append((self._missing[number - self._launchers], error))
            if not building:
                yield from held
                held.clear()


def _load(job: Job) -> str | None:
    from triton.runtime.errors import OutOfResources

    try:
        # Reading `run` loads the binary and its launcher, which the first launch would otherwise wait for.
        job.compile().run  # noqa: B018
    except OutOfResources:
        return None  # An autotuner's candidate that this GPU cannot run: compiled, as its timing needs.
    except _NotCachedError:
        raise
    except Exception as error:
        return summary(error)
    return None


@contextlib.contextmanager
def _only_from_cache() -> Iterator[None]:
    from triton.compiler import ASTSource

    original, thread = ASTSource.make_ir, threading.get_ident()

    def make_ir(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread:
            raise _NotCachedError
        return original(*args, **kwargs)

    with replaced(ASTSource, "make_ir", make_ir):
        yield


def _signature(job: Job) -> str:
    """A key that is equal for the jobs of a kernel that have the same launcher."""
    variables = (job.arguments.get(p.name) for p in job.kernel.params if not p.is_constexpr)
    return repr([(type(value), type(value) is int and value == 1) for value in variables])


class _ForkedDriver:
    """Answers in a fork, where CUDA cannot be used, what the driver answered before it."""

    def __init__(self, real: Any) -> None:
        device, target = real.get_current_device(), real.get_current_target()
        self._real = real
        self.get_current_device = lambda: device
        self.get_current_target = lambda: target
        self.get_current_stream = lambda _device: 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _leave_the_gpu(stand_in: _ForkedDriver) -> None:
    from triton import knobs
    from triton.runtime import driver

    driver.set_active(stand_in)
    knobs.runtime.jit_cache_hook = knobs.runtime.jit_post_compile_hook = None


def _build_launcher(job: Job) -> None:
    """Builds a job's launcher ahead of time. If this fails, loading the kernel builds it."""
    from triton import knobs
    from triton.runtime import driver

    def build(*, compile: dict[str, Any], **_: Any) -> bool:
        source = SimpleNamespace(
            fn=job.kernel, signature=compile["signature"], constants=compile["constants"]
        )
        driver.active.launcher_cls(source, _NoMetadata())
        return True  # Tells Triton not to compile.

    with replaced(knobs.runtime, "jit_cache_hook", build):
        job.compile()


class _NoMetadata:
    def __getattr__(self, name: str) -> None:
        return None
