"""Compile a process's Triton kernels before traffic needs them.

    warmup.run("generated/warmup/qwen.json")

    started = warmup.start("generated/warmup/qwen.json")   # compiles in other processes
    load_the_model()
    started.finish()

A failure is a warning and the other cases go on, or a WarmupError when `strict` is true; `strict` defaults
to the variable LAUNCHSPEC_STRICT, and `processes` to LAUNCHSPEC_JOBS or else the number of cores.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from launchspec_runtime.warmup.model import Model
from launchspec_runtime.warmup.table import WarmupError

if TYPE_CHECKING:
    from launchspec_runtime.warmup.policy import Started
    from launchspec_runtime.warmup.runner import WarmupOutcome

__all__ = ["Model", "WarmupError", "run", "start"]


def start(
    *tables: str | os.PathLike[str],
    model: Model | None = None,
    processes: int | None = None,
    strict: bool | None = None,
) -> Started:
    """Start compiling the tables' unconditional groups, and those of the rule for `model.backends`."""
    from launchspec_runtime.warmup.policy import Policy

    model = model or Model()
    policy = Policy(strict, processes)
    groups = [group for table in policy.read(tables) for group in table.select(model.backends)]
    return policy.start(groups, model)


def run(
    *tables: str | os.PathLike[str],
    model: Model | None = None,
    processes: int | None = None,
    strict: bool | None = None,
) -> WarmupOutcome:
    """Call `start`, and wait until warmup has finished."""
    return start(*tables, model=model, processes=processes, strict=strict).finish()
