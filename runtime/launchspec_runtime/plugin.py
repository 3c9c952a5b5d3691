"""The vLLM plugin, which applies a launch's pins and warmup tables inside an unmodified worker.

Each Python process of a launch calls `register` as it starts. It is no `vllm.general_plugins` entry point,
since vLLM avoids its Rust frontend wherever one is installed.
"""

from __future__ import annotations

import contextlib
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
# Called with every worker, once its device is initialized.
worker_listeners: list[Callable[[Any], None]] = []


def is_enabled() -> bool:
    # An observer needs to know when the engine is ready, also for a launch that has no table yet.
    return any(map(os.environ.get, (*VARIABLES, cache_layout.VARIABLE, "LAUNCHSPEC_OBSERVE")))


def register() -> None:
    if is_enabled():
        install()


def install() -> None:
    global _installed
    if not _installed:
        _installed = True
        when_imported("vllm.v1.worker.worker_base", _wrap_init_device)
        when_imported("vllm", _patch_before_device)


def _patch_before_device(_: ModuleType) -> None:
    from launchspec_runtime.shortcuts import Shortcut
    from launchspec_runtime.startup import early_tokenizer, flashinfer_modules, package_scans

    if os.environ.get(cache_layout.VARIABLE):
        flashinfer_modules.install()
        if Shortcut.KEEP_SCANS.is_on:
            package_scans.install()
    if Shortcut.EARLY_TOKENIZER.is_on:
        early_tokenizer.load_beside_workers()


def _wrap_init_device(module: ModuleType) -> None:
    """Patch `init_device` on the wrapper that every executor uses to start any worker class."""
    original = module.WorkerWrapperBase.init_device

    @functools.wraps(original)
    def init_device(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(wrapper, *args, **kwargs)
        attach(wrapper.worker)
        return result

    module.WorkerWrapperBase.init_device = init_device


def attach(worker: Any) -> None:
    """Apply pins and warmup to a worker that has a device but no model, before profiling runs kernels."""
    from launchspec_runtime.shortcuts import Shortcut, close_list
    from launchspec_runtime.startup import (
        apply_start_cache,
        compiled_functions,
        eager_passes,
        garbage_collection,
        inductor_tuning,
        portable_cache,
        ranks,
        recorded,
    )
    from launchspec_runtime.warmup import progress
    from launchspec_runtime.warmup.cache import triton_cache_at
    from launchspec_runtime.warmup.model import Model, model_of
    from launchspec_runtime.warmup.policy import Policy
    from launchspec_runtime.warmup.table import tables_from_environment

    _use_vllm_log_handlers()
    if not is_enabled():
        log.warning(
            "launchspec: this worker has neither %s nor %s, so nothing is pinned or warmed; "
            "under Ray, add LAUNCHSPEC_ to VLLM_RAY_EXTRA_ENV_VAR_PREFIXES_TO_COPY",
            *VARIABLES,
        )
    progress.enter("start")
    place = ranks.place_of(worker)
    if Shortcut.FEWER_COLLECTIONS.is_on:
        garbage_collection.freeze_heap(worker)
    if cache := os.environ.get(cache_layout.VARIABLE):
        portable_cache.install()
        apply_start_cache.unpack_for(worker.vllm_config, quiet=place[0] > 0)
        if Shortcut.KEEP_TUNING.is_on:
            inductor_tuning.cache_choices_in(cache)
    for listener in worker_listeners:
        listener(worker)
    policy = Policy(place=place)
    _activate_pins(policy.strict)
    tables = policy.read(tables_from_environment())
    skips_passes = eager_passes.are_skipped(worker.vllm_config, recorded.of_tables(tables))

    # Recorded kernels need nothing from the model, so they compile while it loads and while torch.compile
    # runs. A kernel that is launched in the meantime waits only for its own cases.
    unconditional = [group for table in tables for group in table.unconditional()]
    kernels = policy.start([group for group in unconditional if group.kernel], Model())
    cache_folder = os.environ.get("TRITON_CACHE_DIR")
    load_model, warm_up_model = worker.load_model, worker.compile_or_warm_up_model

    def load_and_wait(*args: Any, **kwargs: Any) -> Any:
        result = load_model(*args, **kwargs)
        if not (Shortcut.OVERLAP.is_on and kernels.blocks_early_launches()):
            kernels.finish()
        elif kernels.is_compiling():
            Shortcut.OVERLAP.note_taken()
        return result

    def warm_up(*args: Any, **kwargs: Any) -> Any:
        groups, model = [group for group in unconditional if group.adapter], Model()
        if groups or any(table.rules for table in tables):
            with policy.catching_failures():
                model = model_of(worker)
                groups += [group for table in tables for group in table.conditional(model.backends)]
        with triton_cache_at(cache_folder):
            kernels.finish()
            policy.start(groups, model).finish()
        with policy.catching_failures():
            compiled_functions.warm(worker, tables)
        # vLLM's own warmup runs last, because it arms the JIT monitor that reports late compiles.
        with eager_passes.skipping() if skips_passes else contextlib.nullcontext():
            result = warm_up_model(*args, **kwargs)
        if place[0] == 0:
            log.info("launchspec: shortcuts taken: %s", close_list())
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


def _use_vllm_log_handlers() -> None:
    vllm_log = logging.getLogger("vllm")
    if vllm_log.handlers and not log.handlers:
        log.handlers = list(vllm_log.handlers)
        log.setLevel(vllm_log.level)
        log.propagate = False
