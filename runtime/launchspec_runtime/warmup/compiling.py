"""Compiles specializations into Triton's disk cache across cores, then loads them into this process."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import takewhile
from types import SimpleNamespace
from typing import Any, NamedTuple

from launchspec_runtime.warmup import progress, triton_folder
from launchspec_runtime.warmup.job_order import Plan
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


class _Task(NamedTuple):
    job: int
    is_launcher: bool = False


class Batch:
    """Loads the jobs that are cached and starts on the others.

    `finish` waits for those. A kernel that is launched before then waits for its own jobs.
    """

    def __init__(
        self, jobs: Sequence[Job], processes: int, start: float = 0.0, *, plan: Plan | None = None
    ) -> None:
        """Begins, leaving the share `start` of the jobs for last, so workers with one cache split them."""
        self._jobs = jobs
        self._plan = plan or Plan([""] * len(jobs), [0.0] * len(jobs))
        self._folder = os.environ.get(triton_folder.VARIABLE)
        self._results: list[Result] = []
        missing = []
        with _only_from_cache():
            for index, job in enumerate(jobs):
                try:
                    self._results.append(Result(index, True, _load(job)))
                except _NotCachedError:
                    missing.append(index)
        missing = self._plan.in_order(jobs, missing, start)

        # By the id of a kernel: its jobs that are not loaded yet, and how many of its tasks still run.
        self._unloaded: dict[int, list[int]] = {}
        for index in missing:
            self._unloaded.setdefault(id(jobs[index].kernel), []).append(index)
        self._running: Counter[int] = Counter()
        self._errors: dict[int, str | None] = {}
        self._change = threading.Condition()
        self._hooks: dict[int, Callable[..., None]] = {}
        self._idle_since = time.perf_counter()
        if processes > 1 and missing:
            # Without a fork, `finish` compiles them in turn.
            with contextlib.suppress(OSError):
                self._start(missing, processes)

    def _start(self, missing: list[int], processes: int) -> None:
        import triton.compiler.code_generator  # noqa: F401  (once here, and not in every fork)
        from triton.runtime import driver

        # Up to Triton 3.6 each signature has a launcher in C, which can be built beside its kernel.
        launchers = {(id(self._jobs[i].kernel), _signature(self._jobs[i])): i for i in missing}.values()
        slow = len(list(takewhile(self._plan.is_slow, missing)))
        tasks = [
            *map(_Task, missing[:slow]),
            *(_Task(i, True) for i in launchers),
            *map(_Task, missing[slow:]),
        ]
        prepare = functools.partial(_leave_the_gpu, _ForkedDriver(driver.active))
        pool = Pool(lambda number: self._work(tasks[number]), len(tasks), processes, prepare)
        self._running.update(id(self._jobs[task.job].kernel) for task in tasks)
        threading.Thread(target=self._collect, args=(pool, tasks), daemon=True).start()
        for key, (first, *_) in self._unloaded.items():
            if hasattr(kernel := self._jobs[first].kernel, "pre_run_hooks"):
                self._hooks[key] = functools.partial(self._before_launch, key, os.getpid())
                kernel.pre_run_hooks = [*kernel.pre_run_hooks, self._hooks[key]]

    def _work(self, task: _Task) -> None:
        job, name = self._jobs[task.job], f"{self._plan.names[task.job]} {task.is_launcher}"
        with triton_folder.claim(name) if self._plan.workers > 1 else contextlib.nullcontext():
            _build_launcher(job) if task.is_launcher else job.compile()

    def _collect(self, pool: Pool, tasks: list[_Task]) -> None:
        for number, error in pool.results():
            task = tasks[number]
            with self._change:
                if not task.is_launcher:
                    self._errors[task.job] = error
                self._running[id(self._jobs[task.job].kernel)] -= 1
                self._idle_since = time.perf_counter()
                self._change.notify_all()

    def _before_launch(self, key: int, owner: int, /, *args: Any, **kwargs: Any) -> None:
        # A later fork has this hook too, but not the thread that it would wait for.
        if os.getpid() == owner:
            with progress.replaying():
                self._load_next([key])

    def _load_next(self, keys: Collection[int]) -> None:
        """Loads the first of these kernels to have all its tasks done, its launchers too."""
        with self._change:
            self._change.wait_for(lambda: not all(self._running[key] for key in keys))
            key = min(keys, key=self._running.__getitem__)
            indices, hook = self._unloaded.pop(key, []), self._hooks.pop(key, None)
        for index in indices:
            job = self._jobs[index]
            if hook in getattr(job.kernel, "pre_run_hooks", ()):
                job.kernel.pre_run_hooks = [other for other in job.kernel.pre_run_hooks if other is not hook]
            with triton_folder.triton_cache_at(self._folder):
                self._results.append(Result(index, False, self._errors.get(index) or _load(job)))

    def blocks_early_launches(self) -> bool:
        """Whether a launch of any kernel that is still to come would wait for it."""
        return self._unloaded.keys() <= self._hooks.keys()

    def idle_seconds(self) -> float:
        """How long the compiling has been over."""
        with self._change:
            return 0.0 if self._running.total() else time.perf_counter() - self._idle_since

    def finish(self) -> list[Result]:
        while self._unloaded:
            self._load_next(list(self._unloaded))
        return sorted(self._results)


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
