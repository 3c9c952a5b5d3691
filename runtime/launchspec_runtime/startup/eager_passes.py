"""Skip most of the eager passes that vLLM runs before it captures each CUDA graph.

From 0.36.0 vLLM has an experimental switch that keeps one pass for each kind of graph. It is wrong for a
model that sets something up at each new batch size, so it is used only in a start like the one in which
`launchspec record` saw that no skipped pass does.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from launchspec_runtime.import_hooks import replaced, wrap_when_imported
from launchspec_runtime.shortcuts import Shortcut
from launchspec_runtime.startup import portable_cache, recorded

FACT = "fewer-passes"
_SWITCH = "VLLM_CUDAGRAPH_WARMUP_ONCE_PER_REGIME"
_MODULE = "vllm.v1.worker.gpu.cudagraph_utils"


def start_key(config: Any) -> str | None:
    """Return a digest of what decides a start's kernels, or None if its passes must all run.

    A pass includes collectives, so every rank must get the same answer.
    """
    parallel = config.parallel_config
    if not hasattr(sys.modules.get("vllm.envs"), _SWITCH):
        return None
    if parallel.data_parallel_size > 1 or parallel.nnodes > 1 or parallel.use_ray:
        return None
    if not (key := portable_cache.compile_key(config)):
        return None
    torch = sys.modules["torch"]
    cards = sorted({torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())})
    versions = [recorded.version_of(name) for name in ("torch", "triton", "flashinfer-python")]
    graphs = {name: value for name, value in vars(config.compilation_config).items() if "cudagraph" in name}
    return recorded.digest([key, cards, versions, graphs, config.scheduler_config.max_num_seqs])


def are_skipped(config: Any, recordings: Iterable[Mapping[str, Any]]) -> bool:
    keys = [facts[FACT] for facts in recordings if FACT in facts]
    return (
        bool(keys) and Shortcut.FEWER_PASSES.is_on and _SWITCH not in os.environ and start_key(config) in keys
    )


def skipping() -> contextlib.AbstractContextManager[None]:
    Shortcut.FEWER_PASSES.note_taken()
    return _switched_on()


def _switched_on() -> contextlib.AbstractContextManager[None]:
    # Setting the variable would be too late: a worker process has cached its value.
    return replaced(sys.modules["vllm.envs"], _SWITCH, True)


def watch(report: Callable[[bool], None]) -> None:
    """For each pass that the switch would skip, report whether it is safe to skip."""
    skipped: list[bool] = []  # for each pass that is still to run

    def choose(original: Any, graphs: Any, *args: Any, **kwargs: Any) -> Any:
        chosen = original(graphs, *args, **kwargs)
        with _switched_on():
            kept = original(graphs, *args, **kwargs)
        skipped[:] = [graph not in kept for graph in graphs if graph in chosen]
        return chosen

    def run_pass(original: Any, *args: Any, **kwargs: Any) -> None:
        import torch

        before = torch.cuda.memory_allocated()
        original(*args, **kwargs)
        if skipped and skipped.pop(0):
            # Models with hand-written kernels read the switch themselves, and then pick slower ones.
            is_hand_written = any(map(_reads_switch, list(sys.modules)))
            report(torch.cuda.memory_allocated() <= before and not is_hand_written)

    wrap_when_imported(_MODULE, "descs_to_warm", choose)
    wrap_when_imported(_MODULE, "CudaGraphManager._warmup_for_capture", run_pass)


def _reads_switch(module: str) -> bool:
    return module.startswith("vllm.models.") and "specialized_decode" in module
