"""Count the engines and workers that a server starts on this machine, and find a worker's place."""

from __future__ import annotations

import math
import multiprocessing
import sys
from typing import Any, NamedTuple

from launchspec_runtime.startup import arguments

_SPLITS = "tensor-parallel-size", "pipeline-parallel-size", "prefill-context-parallel-size"
# How vLLM's name for a process begins, by the process's role.
_NAMES = {"engine": "EngineCore", "worker": "VllmWorker"}


class Processes(NamedTuple):
    engines: int  # 0 on a further node of one engine, where the server starts the workers
    workers: int  # for each engine; 0 if the engine itself holds the model, or Ray starts them


def expected_processes(given: arguments.Arguments) -> Processes:
    if given.get("data-parallel-backend") == "ray":
        return Processes(0, 0)
    per_engine = math.prod(map(given.number, _SPLITS))
    replicas, nodes = given.number("data-parallel-size"), given.number("nnodes") or 1
    per_node = max(1, per_engine * replicas // nodes)
    if nodes > 1:
        starts_engine = given.number("node-rank", 0) * per_node % (per_engine or 1) == 0
        engines = max(1, per_node // (per_engine or 1)) if starts_engine else 0
    elif "data-parallel-rank" in given:
        engines = 1  # behind an external load balancer
    elif not (engines := given.number("data-parallel-size-local", replicas)):
        return Processes(0, 0)
    backend = given.get("distributed-executor-backend", "mp" if per_engine * replicas > 1 else "uni")
    return Processes(engines, min(per_engine, per_node) if backend == "mp" else 0)


def role_of(process: Any = None) -> str | None:
    """Return "engine" or "worker" for a process that vLLM spawns, by default this one, and otherwise None."""
    name = str((process or multiprocessing.current_process()).name)
    return next((role for role, start in _NAMES.items() if name.startswith(start)), None)


def place_of(worker: Any) -> tuple[int, int]:
    """Return the worker's index on this machine, and the number of workers."""
    config = worker.vllm_config.parallel_config
    per_engine = max(1, config.local_world_size)
    engine = getattr(config, "data_parallel_rank_local", None) or 0
    # For a dense model, each engine's config says that it is the only one.
    requested = expected_processes(arguments.read(sys.argv)).engines
    engines = max(getattr(config, "data_parallel_size_local", 1), requested, engine + 1)
    return engine * per_engine + worker.local_rank % per_engine, engines * per_engine
