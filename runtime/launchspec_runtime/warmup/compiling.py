"""Compile specializations into Triton's disk cache in parallel, then load them into this process."""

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

from launchspec_runtime.import_hooks import replaced
from launchspec_runtime.shortcuts import Shortcut
from launchspec_runtime.warmup import cache, progress
from launchspec_runtime.warmup.pool import ForkPool, summary
from launchspec_runtime.warmup.table import SLOW_SECONDS


class CompileJob(NamedTuple):
    kernel: Any
    arguments: dict[str, Any]
    name: str  # equal in every worker
    seconds: float  # as recorded, or 0

    def compile(self) -> Any:
        return self.kernel.run(grid=None, warmup=True, **self.arguments)


class JobResult(NamedTuple):
    job: int
    cached: bool
    error: str | None


class _NotCachedError(Exception):
    pass


def replaced_in_this_thread(owner: Any, name: str, stand_in: Any) -> contextlib.AbstractContextManager[None]:
    """Replace a method for the duration of the block. Other threads still call the original."""
    original, thread = getattr(owner, name), threading.get_ident()

    def method(*args: Any, **kwargs: Any) -> Any:
        return (stand_in if threading.get_ident() == thread else original)(*args, **kwargs)

    return replaced(owner, name, method)


@contextlib.contextmanager
def hashing_triton() -> Iterator[None]:
    """Hash Triton's 400 MB library in a thread during the block. The first cache lookup needs the hash."""
    from triton.runtime.cache import triton_key

    thread = threading.Thread(target=triton_key)
    thread.start()
    try:
        yield
    finally:
        thread.join()


def in_order(jobs: Sequence[CompileJob], missing: list[int], rank: int, workers: int) -> list[int]:
    """Order `missing` slowest first, so that all cores finish together."""
    if Shortcut.SLOWEST_FIRST.is_on and missing:
        Shortcut.SLOWEST_FIRST.note_taken()
        # Without a recorded time, the length of a kernel's source is the best hint.
        missing = sorted(missing, key=lambda job: (-jobs[job].seconds, -len(jobs[job].kernel.src)))
    # This worker's share first, then the other workers' in reverse, since they reach those jobs last.
    share = missing[rank % workers :: workers]
    taken = set(share)
    return share + [job for job in reversed(missing) if job not in taken]


class _Task(NamedTuple):
    job: int
    is_launcher: bool = False


class Batch:
    """A set of compile jobs. Cached ones are loaded at once, and the others compile in the background.

    `finish` waits for them all. A kernel that is launched earlier waits only for its own jobs.
    """

    def __init__(self, jobs: Sequence[CompileJob], processes: int, rank: int, workers: int) -> None:
        """Start compiling. The `workers` that share a cache split the jobs by their rank."""
        from triton.compiler import ASTSource

        self._jobs = jobs
        self._folder = os.environ.get(cache.VARIABLE)
        self._results: list[JobResult] = []
        missing = []
        # Triton calls make_ir only for a kernel that its disk cache lacks.
        with replaced_in_this_thread(ASTSource, "make_ir", _raise_not_cached):
            for index, job in enumerate(jobs):
                try:
                    self._results.append(JobResult(index, True, _load(job)))
                except _NotCachedError:
                    missing.append(index)
        missing = in_order(jobs, missing, rank, workers)

        # By the id of a kernel: its jobs that are not loaded yet, and how many of its tasks still run.
        self._unloaded: dict[int, list[int]] = {}
        for index in missing:
            self._unloaded.setdefault(id(jobs[index].kernel), []).append(index)
        self._running: Counter[int] = Counter()
        self._errors: dict[int, str | None] = {}
        self._changed = threading.Condition()
        self._hooks: dict[int, Callable[..., None]] = {}
        self._idle_since = time.perf_counter()
        if processes > 1 and missing:
            # If forking fails, `finish` compiles the jobs one by one.
            with contextlib.suppress(OSError):
                self._start(missing, processes)

    def _start(self, missing: list[int], processes: int) -> None:
        import triton.compiler.code_generator  # noqa: F401  (once here, and not in every fork)
        from triton.runtime import driver

        # Up to Triton 3.6 each signature has a launcher in C, which can be built beside its kernel.
        launchers = {(id(self._jobs[i].kernel), _signature(self._jobs[i])): i for i in missing}.values()
        slow = len(list(takewhile(lambda index: self._jobs[index].seconds >= SLOW_SECONDS, missing)))
        tasks = [
            *map(_Task, missing[:slow]),
            *(_Task(i, True) for i in launchers),
            *map(_Task, missing[slow:]),
        ]
        prepare = functools.partial(_detach_from_gpu, _ForkedDriver(driver.active))
        pool = ForkPool(lambda number: self._work(tasks[number]), len(tasks), processes, prepare)
        self._running.update(id(self._jobs[task.job].kernel) for task in tasks)
        threading.Thread(target=self._collect, args=(pool, tasks), daemon=True).start()
        for key, (first, *_) in self._unloaded.items():
            if hasattr(kernel := self._jobs[first].kernel, "pre_run_hooks"):
                self._hooks[key] = functools.partial(self._before_launch, key, os.getpid())
                kernel.pre_run_hooks = [*kernel.pre_run_hooks, self._hooks[key]]

    def _work(self, task: _Task) -> None:
        job = self._jobs[task.job]
        with cache.locked(f"{job.name} {task.is_launcher}"):
            _build_launcher(job) if task.is_launcher else job.compile()

    def _collect(self, pool: ForkPool, tasks: list[_Task]) -> None:
        for number, error in pool.results():
            task = tasks[number]
            with self._changed:
                if not task.is_launcher:
                    self._errors[task.job] = error
                self._running[id(self._jobs[task.job].kernel)] -= 1
                self._idle_since = time.perf_counter()
                self._changed.notify_all()

    def _before_launch(self, key: int, owner: int, /, *args: Any, **kwargs: Any) -> None:
        # A later fork has this hook too, but not the thread that it would wait for.
        if os.getpid() == owner:
            with progress.replaying():
                self._load_next([key])

    def _load_next(self, keys: Collection[int]) -> None:
        """Wait until one of these kernels has finished all its tasks, launchers included, and load it."""
        with self._changed:
            self._changed.wait_for(lambda: not all(self._running[key] for key in keys))
            key = min(keys, key=self._running.__getitem__)
            indices, hook = self._unloaded.pop(key, []), self._hooks.pop(key, None)
        for index in indices:
            job = self._jobs[index]
            if hook in getattr(job.kernel, "pre_run_hooks", ()):
                job.kernel.pre_run_hooks = [other for other in job.kernel.pre_run_hooks if other is not hook]
            with cache.triton_cache_at(self._folder):
                self._results.append(JobResult(index, False, self._errors.get(index) or _load(job)))

    def blocks_early_launches(self) -> bool:
        """Check that every kernel that is not loaded yet has a hook that makes its launch wait."""
        return self._unloaded.keys() <= self._hooks.keys()

    def idle_seconds(self) -> float:
        """Return the time since compiling finished, or 0 while it runs."""
        with self._changed:
            return 0.0 if self._running.total() else time.perf_counter() - self._idle_since

    def finish(self) -> list[JobResult]:
        while self._unloaded:
            self._load_next(list(self._unloaded))
        return sorted(self._results)


def _load(job: CompileJob) -> str | None:
    from triton.runtime.errors import OutOfResources

    try:
        # Reading `run` loads the binary and its launcher, which the first launch would otherwise wait for.
        job.compile().run  # noqa: B018
    except OutOfResources:
        return None  # An autotuner candidate that this GPU cannot run. Compiling it was enough.
    except _NotCachedError:
        raise
    except Exception as error:
        return summary(error)
    return None


def _raise_not_cached(*args: Any, **kwargs: Any) -> None:
    raise _NotCachedError


def _signature(job: CompileJob) -> str:
    """Return a key that is equal for those jobs of a kernel that share a launcher."""
    variables = (job.arguments.get(p.name) for p in job.kernel.params if not p.is_constexpr)
    return repr([(type(value), type(value) is int and value == 1) for value in variables])


class _ForkedDriver:
    """A driver for forks, which cannot use CUDA. It repeats the answers from before the fork."""

    def __init__(self, real: Any) -> None:
        device, target = real.get_current_device(), real.get_current_target()
        self._real = real
        self.get_current_device = lambda: device
        self.get_current_target = lambda: target
        self.get_current_stream = lambda _device: 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _detach_from_gpu(stand_in: _ForkedDriver) -> None:
    from triton import knobs
    from triton.runtime import driver

    driver.set_active(stand_in)
    knobs.runtime.jit_cache_hook = knobs.runtime.jit_post_compile_hook = None


def _build_launcher(job: CompileJob) -> None:
    """Build a job's launcher ahead of time. If this fails, loading the kernel builds it."""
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
