"""Makes torch.compile's cache hit at another path and under another user."""

from __future__ import annotations

import functools
import os
from types import ModuleType
from typing import Any

from launchspec_runtime._start.recorded import digest
from launchspec_runtime.imports import when_imported

# vLLM hashes these into its cache key, though no compiled code depends on them. The first two lie under
# $HOME, and vLLM would write the third into the cache as text.
UNHASHED = ("VLLM_CONFIG_ROOT", "VLLM_XLA_CACHE_PATH", "VLLM_API_KEY")


def install() -> None:
    when_imported("vllm.envs", _narrow_key)
    when_imported("torch._inductor.runtime.autotune_cache", _follow_the_folder)


def compile_key(config: Any) -> dict[str, str]:
    """A digest of each thing that vLLM's key is made of, by which a miss can be explained."""
    from vllm import envs

    variables = {name: digest(value) for name, value in envs.compile_factors().items()}
    return {**variables, "the arguments or the model": config.compute_hash()}


def _narrow_key(envs: ModuleType) -> None:
    if (original := getattr(envs, "compile_factors", None)) is None:
        return

    @functools.wraps(original)
    def compile_factors(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return {name: value for name, value in original(*args, **kwargs).items() if name not in UNHASHED}

    envs.compile_factors = compile_factors  # type: ignore[attr-defined]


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
