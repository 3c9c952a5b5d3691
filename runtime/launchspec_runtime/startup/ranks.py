"""Find a worker's rank among all the workers that its server starts on this machine."""

from __future__ import annotations

import sys
from itertools import pairwise
from typing import Any


def place_of(worker: Any) -> tuple[int, int]:
    """Return the worker's index on this machine, and the number of workers."""
    config = worker.vllm_config.parallel_config
    per_engine = max(1, config.local_world_size)
    engine = getattr(config, "data_parallel_rank_local", None) or 0
    engines = max(getattr(config, "data_parallel_size_local", 1), _requested_engines(), engine + 1)
    return engine * per_engine + worker.local_rank % per_engine, engines * per_engine


def _requested_engines() -> int:
    """Count local engines from the command line. For a dense model, each engine's config says 1."""
    # A server with an explicit rank is a single engine behind an external load balancer.
    if _int_flag("--data-parallel-rank", "-dpn") is not None:
        return 1
    return _int_flag("--data-parallel-size-local", "-dpl") or _int_flag("--data-parallel-size", "-dp") or 1


def _int_flag(*flags: str) -> int | None:
    words = (part for word in sys.argv for part in word.replace("_", "-").split("=", 1))
    values = [int(value) for flag, value in pairwise(words) if flag in flags and value.isdecimal()]
    return values[-1] if values else None
