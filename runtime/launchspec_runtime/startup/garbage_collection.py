"""Keep the garbage collector from scanning the million objects that imports create, which all stay alive."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Iterator
from typing import Any

from launchspec_runtime.import_hooks import replaced, when_imported
from launchspec_runtime.shortcuts import Shortcut

_THRESHOLD_ABOVE_IMPORTS = 5_000_000


def pause_for_imports() -> None:
    """Pause collections until vLLM's large imports are done, or until one runs anyway."""
    usual = gc.get_threshold()

    def resume(*_: object) -> None:
        if resume in gc.callbacks:
            gc.callbacks.remove(resume)
            gc.set_threshold(*usual)

    def freeze(_: object) -> None:
        gc.freeze()
        resume()
        Shortcut.FEWER_COLLECTIONS.note_taken()

    if usual[0]:
        gc.set_threshold(_THRESHOLD_ABOVE_IMPORTS)
        gc.callbacks.append(resume)
        when_imported("vllm.engine.arg_utils", freeze)


def freeze_heap(worker: Any) -> None:
    """Freeze the heap of a worker that has no model yet, and keep it frozen for the whole start.

    vLLM freezes all objects while it captures CUDA graphs, and then unfreezes them all, including those
    frozen here. So its freeze is replaced with a pause of collections. From 0.36.0 it also unfreezes and
    scans all objects at the end of its warmup, which then covers only those that came after this call.
    """
    runner = getattr(worker, "model_runner", None)
    # The first model runner has a method for it, and the second imports a function.
    owner: Any = runner
    name = "_freeze_gc"
    if not hasattr(runner, name):
        owner, name = sys.modules.get(type(runner).__module__), "freeze_gc_for_cudagraph_capture"
    if (original := getattr(owner, name, None)) is None:
        return
    gc.freeze()
    collect, unfreeze, frozen = gc.collect, gc.unfreeze, gc.get_freeze_count()
    warm_up = worker.compile_or_warm_up_model

    def warm_up_frozen(*args: Any, **kwargs: Any) -> Any:
        # Objects that someone else has frozen since may hold memory on the GPU.
        with replaced(gc, "unfreeze", lambda: unfreeze() if gc.get_freeze_count() > frozen else None):
            return warm_up(*args, **kwargs)

    def collect_young(generation: int = 1) -> int:
        return collect(min(generation, 1))

    @contextlib.contextmanager
    def capturing() -> Iterator[None]:
        def pause() -> None:
            paused.enter_context(replaced(gc, "collect", collect_young))
            if gc.isenabled():
                gc.disable()
                paused.callback(gc.enable)

        with (
            contextlib.ExitStack() as paused,
            replaced(gc, "freeze", pause),
            replaced(gc, "unfreeze", paused.close),
            original(),
        ):
            yield

    setattr(owner, name, capturing)
    worker.compile_or_warm_up_model = warm_up_frozen
