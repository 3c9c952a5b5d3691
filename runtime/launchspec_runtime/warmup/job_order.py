"""The order in which a worker compiles its jobs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from launchspec_runtime.shortcuts import Shortcut

SLOW_SECONDS = 2


class JobPlan(NamedTuple):
    """The name and expected duration of each compile job, and the number of workers that share the jobs."""

    names: list[str]  # equal in every worker
    seconds: list[float]  # as recorded, or 0
    workers: int = 1

    def is_slow(self, job: int) -> bool:
        return self.seconds[job] >= SLOW_SECONDS

    def in_order(self, jobs: Sequence[Any], missing: list[int], start: float) -> list[int]:
        """Order `missing` slowest first, so that all cores finish together. `start` is rank / workers."""
        if Shortcut.SLOWEST_FIRST.is_on:
            # Without a recorded time, the length of a kernel's source is the best hint.
            missing = sorted(missing, key=lambda job: (-self.seconds[job], -len(jobs[job].kernel.src)))
        if self.workers == 1:
            cut = int(len(missing) * start)
            return missing[cut:] + missing[:cut]
        # This worker's share first, then the other workers' in reverse, since they reach those jobs last.
        own = missing[round(start * self.workers) :: self.workers]
        taken = set(own)
        return own + [job for job in reversed(missing) if job not in taken]
