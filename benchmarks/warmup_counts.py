"""Shared code of the warmup benchmarks: counts from Triton itself, and processes with their own cache."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

from launchspec_runtime.import_hooks import when_imported
from launchspec_runtime.warmup import compiling

HERE = Path(__file__).resolve().parent
LAUNCHSPEC = [sys.executable, "-m", "launchspec"]


def install(emit: Callable[[dict[str, Any]], None]) -> None:
    """Install an observer that emits an event for each kernel compiled or loaded, and each timing."""

    def listen(triton: ModuleType) -> None:
        def missed(*, src: Any, cache_hit: bool, **_: Any) -> None:
            emit({"what": "loaded" if cache_hit else "compiled", "kernel": src.name, "at": time.time()})

        def bench(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            emit({"what": "timed", "kernel": tuner.base_fn.__name__, "at": time.time()})
            return stock_bench(tuner, *args, **kwargs)

        triton.knobs.compilation.listener = missed
        stock_bench, triton.runtime.Autotuner._bench = triton.runtime.Autotuner._bench, bench

    when_imported("triton", listen)

    def listen_to_inductor(module: ModuleType) -> None:
        def bench(*args: Any, **kwargs: Any) -> Any:
            emit({"what": "timed by Inductor", "kernel": "", "at": time.time()})
            return stock_bench(*args, **kwargs)

        stock_bench, module.CachingAutotuner.bench = module.CachingAutotuner.bench, bench

    when_imported("torch._inductor.runtime.triton_heuristics", listen_to_inductor)


def use_threads() -> None:
    """Make warmup compile on a thread pool, as Triton's own asynchronous compile does, and not in forks."""

    def start(batch: compiling.Batch, missing: list[int], threads: int) -> None:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda index: batch._jobs[index].compile().run, missing))

    compiling.Batch._start = start


def environment(cache: Path, **variables: str) -> dict[str, str]:
    """Return variables that put every compile cache under `cache`, so a new folder is a cold start."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HERE)]))
    return os.environ | {
        "PYTHONPATH": path,
        "TRITON_CACHE_DIR": str(cache / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
        "VLLM_CACHE_ROOT": str(cache / "vllm"),
        **variables,
    }


def output(command: list[Any], folder: Path, cache: Path, check: bool = True, **variables: str) -> str:
    env = environment(cache, **variables)
    words = [str(word) for word in command]
    return subprocess.run(words, cwd=folder, env=env, stdout=subprocess.PIPE, text=True, check=check).stdout


def last_json(text: str) -> Any:
    return json.loads(text.splitlines()[-1])


def machine() -> str:
    from importlib.metadata import version

    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"]
    gpu = subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    return f"{gpu}, {len(os.sched_getaffinity(0))} cores, Triton {version('triton')}"


def meets_target(name: str, ratio: float, target: float) -> bool:
    met = ratio >= target
    print(f"{name}: {ratio:.2f} times faster than stock (target {target:g}): {'met' if met else 'MISSED'}")
    return met
