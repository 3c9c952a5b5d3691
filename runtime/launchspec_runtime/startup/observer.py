"""The observer for `launchspec record`, which reports what a start needs besides kernels.

Events have a "type":
  import    a "module" that the engine's process imported, and that was slow to import.
            "cuda" says whether CUDA was initialized before.
  engine    a worker's resolved "settings", its "card", "versions" and compile "key".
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
from launchspec_runtime.startup import cache_archive, portable_cache, recorded
from launchspec_runtime.warmup import progress

_SLOW_SECONDS = 0.03
# These can be imported in any order. Others may need something that the engine sets up first.
_PACKAGES = ("vllm", "torch", "triton", "transformers")


def install(emit: Emit) -> None:
    plugin.worker_listeners.append(lambda worker: emit(_describe(worker)))
    if "--multiprocessing-fork" in sys.orig_argv:
        _watch_imports(emit)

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
        "card": recorded.card(),
        "versions": cache_archive.versions(),
        "key": portable_cache.compile_key(config),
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
        if is_slow and progress.phase != "traffic" and _is_engine():
            emit({"type": "import", "module": name, "cuda": cuda})
            if unsent:
                emit(unsent.pop())
        return module

    machinery._find_and_load = find_and_load


def _is_engine() -> bool:
    return str(sys.modules["multiprocessing"].current_process().name).startswith("EngineCore")
