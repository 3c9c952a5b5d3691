"""Compile the slowest kernels from the start's first moment, in a process that cannot use the GPU.

The workers find them in Triton's cache, or wait at its lock for one that is still compiling.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterable

from launchspec_runtime.cache_layout import START_VARIABLE
from launchspec_runtime.shortcuts import Shortcut
from launchspec_runtime.startup import background, recorded
from launchspec_runtime.warmup.pool import usable_cores
from launchspec_runtime.warmup.table import WarmupGroup, WarmupTable

# A quicker kernel is done before torch.compile is.
_SLOW_SECONDS = 10
_FEWEST_CORES = 4


def start(tables: Iterable[WarmupTable]) -> None:
    is_shipped = os.path.exists(os.environ.get(START_VARIABLE, ""))
    may_fork = os.environ.get("LAUNCHSPEC_JOBS", "").strip() != "1" and usable_cores() >= _FEWEST_CORES
    if _slow_groups(tables) and may_fork and not is_shipped:
        # Memory that it took on a GPU would upset vLLM's measurements.
        background.run_module(__name__, CUDA_VISIBLE_DEVICES="", LAUNCHSPEC_OBSERVE="")


def _slow_groups(tables: Iterable[WarmupTable]) -> list[WarmupGroup]:
    groups = (group for table in tables for group in table.unconditional())
    return [group for group in groups if group.kernel and group.seconds >= _SLOW_SECONDS]


def _compile() -> None:
    from launchspec_runtime.warmup import offline
    from launchspec_runtime.warmup.model import Model
    from launchspec_runtime.warmup.runner import Warmup

    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    (capability,) = set(subprocess.run(query, capture_output=True, text=True, check=True).stdout.split())
    offline.pretend(f"cuda:sm{capability.replace('.', '')}")
    warmup = Warmup(_slow_groups(recorded.launch_tables()), Model(), usable_cores() // 2)
    if warmup.is_compiling():
        Shortcut.HEAD_START.note_taken()
    warmup.finish()


if __name__ == "__main__":
    # Its imports complain that there is no GPU. The workers report any real failure.
    for descriptor in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    with contextlib.suppress(Exception, KeyboardInterrupt):
        _compile()
