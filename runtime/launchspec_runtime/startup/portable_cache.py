"""Makes torch.compile's cache hit at another path and under another user."""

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
    when_imported("vllm.envs", _narrow_key)
    when_imported("vllm.compilation.compiler_interface", _load_from_here)
    when_imported("vllm.compilation.backends", _compile_what_fails_to_load)
    when_imported("torch._inductor.runtime.autotune_cache", _follow_the_folder)


def compile_key(config: Any) -> dict[str, str]:
    """A digest of each thing that vLLM's key is made of, by which a miss can be explained.

    It is empty on a release that makes its key in another way.
    """
    try:
        from vllm import envs

        settings = config.compute_hash() if hasattr(config, "compute_hash") else config.compile_factors()
        factors = {**envs.compile_factors(), "the arguments or the model": settings}
        return {name: digest(value) for name, value in factors.items()}
    except (AttributeError, ImportError, TypeError):
        return {}


def _narrow_key(envs: ModuleType) -> None:
    if (original := getattr(envs, "compile_factors", None)) is None:
        return

    @functools.wraps(original)
    def compile_factors(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return {name: value for name, value in original(*args, **kwargs).items() if name not in UNHASHED}

    envs.compile_factors = compile_factors  # type: ignore[attr-defined]


def _load_from_here(module: ModuleType) -> None:
    """vLLM lists each compiled graph by its name and by the absolute path that it had."""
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


def _compile_what_fails_to_load(module: ModuleType) -> None:
    """vLLM would stop at a graph that is listed and cannot be read."""
    manager: Any = getattr(module, "CompilerManager", None)
    if (original := getattr(manager, "load", None)) is None:
        return
    said: list[Exception] = []

    @functools.wraps(original)
    def load(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except Exception as error:
            if not said:
                said.append(error)
                log.warning(
                    "launchspec: a cached graph is passed over, since it is damaged (%s)", summary(error)
                )
            return None

    manager.load = load


def _follow_the_folder(module: ModuleType) -> None:
    """A cached kernel remembers its file's old path, and Inductor would keep its tuning beside that."""
    tuning: Any = getattr(module, "AutotuneCache", None)
    if (original := getattr(tuning, "create", None)) is None:
        return

    def create(inductor_meta: Any, filename: str, *args: Any, **kwargs: Any) -> Any:
        if folder := os.environ.get("TORCHINDUCTOR_CACHE_DIR"):
            filename = os.path.join(folder, *filename.split(os.sep)[-2:])
        return original(inductor_meta, filename, *args, **kwargs)

    tuning.create = staticmethod(create)
