"""Patch vLLM and Inductor so that torch.compile's cache hits at another path and for another user."""

from __future__ import annotations

import logging
import os
from typing import Any

from launchspec_runtime.cache_layout import UNHASHED
from launchspec_runtime.import_hooks import wrap_when_imported
from launchspec_runtime.startup.recorded import digest
from launchspec_runtime.warmup.pool import summary

log = logging.getLogger("launchspec")

_damage_reported = False


def install() -> None:
    wrap_when_imported("vllm.envs", "compile_factors", _drop_unhashed_factors)
    wrap_when_imported("vllm.compilation.compiler_interface", "InductorStandaloneAdaptor.load", _load_moved)
    wrap_when_imported("vllm.compilation.backends", "CompilerManager.load", _skip_damaged_graph)
    wrap_when_imported("torch._inductor.runtime.autotune_cache", "AutotuneCache.create", _relocate_tuning)


def compile_key(config: Any) -> dict[str, str]:
    """Return a digest of each factor of vLLM's compile cache key, to explain a miss.

    The result is empty on a release that builds its key in another way.
    """
    try:
        from vllm import envs

        settings = config.compute_hash() if hasattr(config, "compute_hash") else config.compile_factors()
        factors = {**_drop_unhashed_factors(envs.compile_factors), "the arguments or the model": settings}
        return {name: digest(value) for name, value in factors.items()}
    except (AttributeError, ImportError, TypeError):
        return {}


def _drop_unhashed_factors(original: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
    return {name: value for name, value in original(*args, **kwargs).items() if name not in UNHASHED}


def _load_moved(original: Any, adaptor: Any, handle: Any, *args: Any, **kwargs: Any) -> Any:
    """Load a graph from the current cache folder. vLLM lists each by the absolute path that it once had."""
    match handle:
        case (str(name), str(path)) if os.path.basename(path) == name:
            handle = name, os.path.join(adaptor.cache_dir, name)
    return original(adaptor, handle, *args, **kwargs)


def _skip_damaged_graph(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Treat a listed graph that cannot be read as a cache miss. vLLM would stop at it."""
    global _damage_reported
    try:
        return original(*args, **kwargs)
    except Exception as error:
        if not _damage_reported:
            _damage_reported = True
            log.warning("launchspec: a cached graph is skipped, since it is damaged (%s)", summary(error))
        return None


def _relocate_tuning(original: Any, inductor_meta: Any, filename: str, *args: Any, **kwargs: Any) -> Any:
    """Store tuning results in the current folder. Inductor would use the cached kernel's old path."""
    if folder := os.environ.get("TORCHINDUCTOR_CACHE_DIR"):
        filename = os.path.join(folder, *filename.split(os.sep)[-2:])
    return original(inductor_meta, filename, *args, **kwargs)
