"""Run numbered tasks in forked processes while the caller continues.

A fork already has the kernels' modules, which take vLLM many seconds to import. `multiprocessing` would not
work: vLLM's workers are daemons, which it forbids to have children, and one crash breaks its whole pool.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import json
import math
import os
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator

TASK_SECONDS = 600
MAX_PROCESSES = 32
_FORKS_EACH = 4
_NICENESS = 10
_INDEX_BYTES = 4
# Escaped as JSON, this stays within the 4096 bytes that a pipe writes in one piece.
_MESSAGE_CHARACTERS = 300


def usable_cores() -> int:
    """Count the cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = file.read().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def summary(error: BaseException) -> str:
    """Format an error's root cause on one line. Triton's outer errors begin with a source listing."""
    while error.__cause__ is not None:
        error = error.__cause__
    text = getattr(error, "error_message", None) or str(error)
    return f"{type(error).__name__}: {' '.join(str(text).split())}"[:_MESSAGE_CHARACTERS]


class ForkPool:
    """Forked processes that start on the tasks at once. `prepare` runs once, in a fork, before any task."""

    def __init__(
        self, task: Callable[[int], object], count: int, processes: int, prepare: Callable[[], None]
    ) -> None:
        self._task, self._count = task, count
        self._results, self._report = os.pipe()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()
        try:
            with warnings.catch_warnings():
                # The fork runs only the compiler, and an alarm ends it if it waits on another thread's lock.
                warnings.simplefilter("ignore", DeprecationWarning)
                self._leader = _fork(lambda: self._lead(min(processes, count), prepare))
        except OSError:
            os.close(self._results)
            raise
        finally:
            os.close(self._report)

    def results(self) -> Iterator[tuple[int, str | None]]:
        """Yield each task's number and its error, if any, as the task ends."""
        pending = set(range(self._count))
        try:
            with open(self._results, "rb") as lines:
                for line in lines:
                    index, error = json.loads(line)
                    pending.discard(index)
                    yield index, error
                    if not pending:
                        break
        finally:
            # Forks of a large process are slow to exit, so they are reaped in the background.
            threading.Thread(target=self._reap, daemon=True).start()
        for index in sorted(pending):
            yield index, f"its process crashed, or took more than {TASK_SECONDS} s"

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._leader, 0)

    def _lead(self, processes: int, prepare: Callable[[], None]) -> None:
        # This fork must not finalize the server's objects or run its signal handlers.
        gc.freeze()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        os.close(self._results)
        # The start waits for the caller's own work, such as torch.compile, before it waits for these tasks.
        os.nice(_NICENESS)
        signal.alarm(TASK_SECONDS)
        prepare()
        signal.alarm(0)

        # The forks share one offset in this file, so each number is read by exactly one of them.
        self._queue = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._queue.write(b"".join(index.to_bytes(_INDEX_BYTES, "big") for index in range(self._count)))
        self._queue.seek(0)
        self._keep_running(processes)

    def _keep_running(self, processes: int) -> None:
        """Keep `processes` workers running. Several parents fork them, since a large process forks slowly."""
        if processes > _FORKS_EACH:
            for first in range(_FORKS_EACH):
                _fork(functools.partial(self._keep_running, len(range(first, processes, _FORKS_EACH))))
        else:
            for _ in range(processes):
                _fork(self._work)
        with contextlib.suppress(ChildProcessError):
            while True:
                if os.WIFSIGNALED(os.wait()[1]):
                    _fork(self._work)

    def _work(self) -> None:
        while number := self._queue.read(_INDEX_BYTES):
            index = int.from_bytes(number, "big")
            signal.alarm(TASK_SECONDS)
            error = None
            try:
                self._task(index)
            except Exception as caught:
                error = summary(caught)
            signal.alarm(0)
            # Raises once the caller is gone, which ends this process.
            os.write(self._report, json.dumps([index, error]).encode() + b"\n")


def _fork(body: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    status = 1
    try:
        body()
        status = 0
    finally:
        os._exit(status)
