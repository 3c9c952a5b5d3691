"""A worker's place among all that its server starts on this machine."""

from __future__ import annotations

import sys
from itertools import pairwise
from typing import Any


def place_of(worker: Any) -> tuple[int, int]:
    """Its number, and how many they are."""
    config = worker.vllm_config.parallel_config
    each = max(1, config.local_world_size)
    engine = getattr(config, "data_parallel_rank_local", None) or 0
    engines = max(getattr(config, "data_parallel_size_local", 1), _engines_asked_for(), engine + 1)
    return engine * each + worker.local_rank % each, engines * each


def _engines_asked_for() -> int:
    """For a dense model, vLLM tells each engine that it is alone. The server's command line still knows."""
    # With a rank of its own, the server is one engine behind somebody else's balancer.
    if _number("--data-parallel-rank", "-dpn") is not None:
        return 1
    return _number("--data-parallel-size-local", "-dpl") or _number("--data-parallel-size", "-dp") or 1


def _number(*flags: str) -> int | None:
    words = (part for word in sys.argv for part in word.replace("_", "-").split("=", 1))
    given = [int(value) for flag, value in pairwise(words) if flag in flags and value.isdecimal()]
    return given[-1] if given else None
