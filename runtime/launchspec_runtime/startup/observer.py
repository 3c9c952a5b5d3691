"""The observer for `launchspec record`, which reports what a start needs besides kernels.

Events have a "type":
  import    a "module" that an engine's or a worker's process imported, and that was slow to import.
            "cuda" says whether CUDA was initialized before.
  engine    a worker's resolved "settings" and "memory" flags, its "card", "versions", compile "key" and
            "start" key.
  pass      whether an eager pass before a CUDA graph's capture is "safe" to skip.
  spawned   vLLM's "variables" as the engine's process got them from the server.
  compiled  the name of a "function" that torch.compile compiled under traffic.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
import time
from types import CodeType
from typing import Any

from launchspec_runtime import plugin
from launchspec_runtime.import_hooks import when_imported
from launchspec_runtime.observation import Emit
from launchspec_runtime.startup import cache_archive, eager_passes, portable_cache, ranks, recorded
from launchspec_runtime.warmup import progress

_SLOW_SECONDS = 0.03
# These can be imported in any order. Others may need something that the engine sets up first.
_PACKAGES = ("vllm", "torch", "triton", "transformers")


def install(emit: Emit) -> None:
    plugin.worker_listeners.append(lambda worker: emit(_describe(worker)))
    if "--multiprocessing-fork" in sys.orig_argv:
        _watch_imports(emit)
        eager_passes.watch(lambda is_safe: emit({"type": "pass", "safe": is_safe}))

    def compiled(code: CodeType, _: CodeType) -> None:
        if progress.phase == "traffic":
            emit({"type": "compiled", "function": code.co_name})

    when_imported("torch._dynamo.convert_frame", lambda module: module.register_bytecode_hook(compiled))


def _describe(worker: Any) -> dict[str, Any]:
    config = worker.vllm_config
    return {
        "type": "engine",
        "settings": {
            "sequences": config.scheduler_config.max_num_seqs,
            "step_tokens": config.scheduler_config.max_num_batched_tokens,
            "vocabulary": config.model_config.get_vocab_size(),
            "pooling": config.model_config.runner_type == "pooling",
        },
        "memory": _memory_flags(config.cache_config),
        "card": recorded.card(),
        "versions": cache_archive.versions(),
        "key": portable_cache.compile_key(config),
        "start": eager_passes.start_key(config),
    }


def _memory_flags(cache: Any) -> dict[str, float | None]:
    torch = sys.modules.get("torch")
    return {
        "utilization": getattr(cache, "resolved_gpu_memory_utilization", cache.gpu_memory_utilization),
        "kv_bytes": cache.kv_cache_memory_bytes,
        "card_bytes": torch.cuda.mem_get_info()[1] if torch and torch.cuda.is_initialized() else None,
    }


def _watch_imports(emit: Emit) -> None:
    """Report slow imports. Only the outermost count, since each one pulls in its dependencies."""
    machinery: Any = importlib._bootstrap
    original, inside = machinery._find_and_load, threading.local()
    variables = {name: value for name, value in os.environ.items() if name.startswith("VLLM_")}
    unsent = [{"type": "spawned", "variables": variables}]

    def find_and_load(name: str, *args: Any) -> Any:
        if getattr(inside, "name", None) or name in sys.modules:
            return original(name, *args)
        inside.name, began = name, time.monotonic()
        # Another thread may be halfway through importing torch.
        cuda = getattr(sys.modules.get("torch.cuda"), "is_initialized", bool)()
        try:
            module = original(name, *args)
        finally:
            inside.name = None
        is_slow = time.monotonic() - began > _SLOW_SECONDS and name.partition(".")[0] in _PACKAGES
        if is_slow and progress.phase != "traffic" and (role := ranks.role_of()):
            emit({"type": "import", "module": name, "cuda": cuda})
            if unsent and role == "engine":
                emit(unsent.pop())
        return module

    machinery._find_and_load = find_and_load
