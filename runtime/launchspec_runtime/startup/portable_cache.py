"""Patch vLLM and Inductor so that torch.compile's cache hits at another path and for another user."""

from __future__ import annotations

import functools
import logging
import os
from types import ModuleType
from typing import Any

from launchspec_runtime.cache_layout import UNHASHED
from launchspec_runtime.import_hooks import when_imported
from launchspec_runtime.startup.recorded import digest
from launchspec_runtime.warmup.pool import summary

log = logging.getLogger("launchspec")


def install() -> None:
    when_imported("vllm.envs", _drop_unhashed_factors)
    when_imported("vllm.compilation.compiler_interface", _relocate_graphs)
    when_imported("vllm.compilation.backends", _recompile_damaged_graphs)
    when_imported("torch._inductor.runtime.autotune_cache", _relocate_tuning)


def compile_key(config: Any) -> dict[str, str]:
    """Return a digest of each factor of vLLM's compile cache key, to explain a miss.

    The result is empty on a release that builds its key in another way.
    """
    try:
        from vllm import envs

        settings = config.compute_hash() if hasattr(config, "compute_hash") else config.compile_factors()
        factors = {**envs.compile_factors(), "the arguments or the model": settings}
        return {name: digest(value) for name, value in factors.items()}
    except (AttributeError, ImportError, TypeError):
        return {}


def _drop_unhashed_factors(envs: ModuleType) -> None:
    if (original := getattr(envs, "compile_factors", None)) is None:
        return

    @functools.wraps(original)
    def compile_factors(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return {name: value for name, value in original(*args, **kwargs).items() if name not in UNHASHED}

    envs.compile_factors = compile_factors  # type: ignore[attr-defined]


def _relocate_graphs(module: ModuleType) -> None:
    """Load graphs from the current cache folder. vLLM lists each by the absolute path that it once had."""
    adaptor: Any = getattr(module, "InductorStandaloneAdaptor", None)
    if (original := getattr(adaptor, "load", None)) is None:
        return

    @functools.wraps(original)
    def load(self: Any, handle: Any, *args: Any, **kwargs: Any) -> Any:
        match handle:
            case (str(name), str(path)) if os.path.basename(path) == name:
                handle = name, os.path.join(self.cache_dir, name)
        return original(self, handle, *args, **kwargs)

    adaptor.load = load


def _recompile_damaged_graphs(module: ModuleType) -> None:
    """Treat a listed graph that cannot be read as a cache miss. vLLM would stop at it."""
    manager: Any = getattr(module, "CompilerManager", None)
    if (original := getattr(manager, "load", None)) is None:
        return
    reported: list[Exception] = []

    @functools.wraps(original)
    def load(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except Exception as error:
            if not reported:
                reported.append(error)
                log.warning("launchspec: a cached graph is skipped, since it is damaged (%s)", summary(error))
            return None

    manager.load = load


def _relocate_tuning(module: ModuleType) -> None:
    """Store tuning results in the current folder. Inductor would use the cached kernel's old path."""
    tuning: Any = getattr(module, "AutotuneCache", None)
    if (original := getattr(tuning, "create", None)) is None:
        return

    def create(inductor_meta: Any, filename: str, *args: Any, **kwargs: Any) -> Any:
        if folder := os.environ.get("TORCHINDUCTOR_CACHE_DIR"):
            filename = os.path.join(folder, *filename.split(os.sep)[-2:])
        return original(inductor_meta, filename, *args, **kwargs)

    tuning.create = staticmethod(create)
