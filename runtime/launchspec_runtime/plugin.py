"""Applies a launch's pins and warmup tables inside an unmodified vLLM worker.

vLLM calls `register` in each of its processes. It does nothing unless the launch set one of VARIABLES.
"""

from __future__ import annotations

import functools
import logging
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from launchspec_runtime import cache_layout
from launchspec_runtime.import_hooks import when_imported

VARIABLES = ("LAUNCHSPEC_PINS", "LAUNCHSPEC_WARMUP")

log = logging.getLogger("launchspec")

_installed = False
# Each is given every worker, once it has its device.
worker_listeners: list[Callable[[Any], None]] = []


def is_wanted() -> bool:
    # An observer needs to know when the engine is ready, also for a launch that has no table yet.
    return any(
        os.environ.get(name) for name in (*VARIABLES, cache_layout.START_VARIABLE, "LAUNCHSPEC_OBSERVE")
    )


def register() -> None:
    if is_wanted():
        install()


def install() -> None:
    global _installed
    if not _installed:
        _installed = True
        when_imported("vllm.v1.worker.worker_base", _wrap_init_device)


def _wrap_init_device(module: ModuleType) -> None:
    """Hooks `init_device` of the wrapper through which every executor starts any class of worker."""
    original = module.WorkerWrapperBase.init_device

    @functools.wraps(original)
    def init_device(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(wrapper, *args, **kwargs)
        attach(wrapper.worker)
        return result

    module.WorkerWrapperBase.init_device = init_device


def attach(worker: Any) -> None:
    """Applies pins and warmup to a worker with a device and no model yet, before profiling runs kernels."""
    from launchspec_runtime.shortcuts import Shortcut
    from launchspec_runtime.startup import (
        compiled_functions,
        garbage_collection,
        inductor_tuning,
        portable_cache,
        ranks,
        shipped_cache,
    )
    from launchspec_runtime.warmup import progress
    from launchspec_runtime.warmup.model import Model, model_of
    from launchspec_runtime.warmup.policy import Policy, tables_from_environment
    from launchspec_runtime.warmup.triton_folder import triton_cache_at

    _log_as_vllm_does()
    if not is_wanted():
        log.warning(
            "launchspec: this worker has neither %s nor %s, so nothing is pinned or warmed; "
            "under Ray, add LAUNCHSPEC_ to VLLM_RAY_EXTRA_ENV_VAR_PREFIXES_TO_COPY",
            *VARIABLES,
        )
    progress.enter("start")
    place = ranks.place_of(worker)
    if Shortcut.FEWER_COLLECTIONS.is_on:
        garbage_collection.keep_frozen(worker)
    if cache := os.environ.get(cache_layout.VARIABLE):
        portable_cache.install()
        shipped_cache.unpack_for(worker.vllm_config, quiet=place[0] > 0)
        if Shortcut.KEEP_TUNING.is_on:
            inductor_tuning.keep_in(cache)
    for listener in worker_listeners:
        listener(worker)
    policy = Policy(place=place)
    _activate_pins(policy.strict)
    tables = policy.read(tables_from_environment())

    # Recorded kernels need nothing from the model, so they compile while it loads and while torch.compile
    # runs. A kernel that is launched before then waits for its own cases alone.
    always = [group for table in tables for group in table.unconditional()]
    kernels = policy.start([group for group in always if group.kernel], Model())
    cache_folder = os.environ.get("TRITON_CACHE_DIR")
    load_model, warm_up_model = worker.load_model, worker.compile_or_warm_up_model

    def load_and_wait(*args: Any, **kwargs: Any) -> Any:
        result = load_model(*args, **kwargs)
        if not (Shortcut.OVERLAP.is_on and kernels.blocks_early_launches()):
            kernels.finish()
        return result

    def warm_up(*args: Any, **kwargs: Any) -> Any:
        groups, model = [group for group in always if group.adapter], Model()
        if groups or any(table.rules for table in tables):
            with policy.guarding():
                model = model_of(worker)
                groups += [group for table in tables for group in table.conditional(model.backends)]
        with triton_cache_at(cache_folder):
            kernels.finish()
            policy.start(groups, model).finish()
        with policy.guarding():
            compiled_functions.warm(worker, tables)
        # Last, because it arms vLLM's monitor of late compiles.
        result = warm_up_model(*args, **kwargs)
        progress.enter("traffic")
        return result

    worker.load_model, worker.compile_or_warm_up_model = load_and_wait, warm_up


def _activate_pins(strict: bool) -> None:
    from launchspec_runtime import pins

    folder = os.environ.get("LAUNCHSPEC_PINS")
    if not folder:
        return
    try:
        pins.activate(folder)
    except pins.PinError as error:
        if strict:
            raise
        log.warning("launchspec: kernels are not pinned: %s", error)
    else:
        log.info("launchspec: kernels are pinned to %s", folder)


def _log_as_vllm_does() -> None:
    theirs = logging.getLogger("vllm")
    if theirs.handlers and not log.handlers:
        log.handlers = list(theirs.handlers)
        log.setLevel(theirs.level)
        log.propagate = False
