"""Inspect a Triton autotuner: its name, its tuning key and the configs that it can run."""

from __future__ import annotations

import ast
import inspect
import math
import re
import textwrap
from pathlib import Path
from typing import Any

OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "ir_override")
_ROCM_OPTIONS = {"waves_per_eu", "matrix_instr_nonkdim", "kpack"}  # a Config holds these in its kwargs


def package_of(tuner: Any) -> str:
    """Return the kernel's top-level package. For a script, return its name, however it was started."""
    function = tuner.base_fn
    module = function.__module__
    if module in ("__main__", "__mp_main__", None):
        spec = function.__globals__.get("__spec__")
        module = spec.name if spec else Path(function.__code__.co_filename).stem
    return re.sub(r"\W", "_", module.partition(".")[0], flags=re.ASCII)


def name_of(tuner: Any) -> str:
    """Return the kernel's name in a pin folder: bare if FLA's loader reads it, else `package.name`."""
    package, name = package_of(tuner), str(tuner.base_fn.__name__)
    return name if has_loader(tuner) and package != "vllm" else f"{package}.{name}"


def has_loader(tuner: Any) -> bool:
    """Check whether the kernel uses `fla_cache_autotune`, and so reads FLA_CONFIG_DIR itself."""
    return hasattr(tuner, "maybe_load_cached_config")


def tuning_key(tuner: Any, named: dict[str, Any]) -> tuple[Any, ...]:
    """Build Triton's key: the tuning arguments, then the dtype of each tensor in the order of the call."""
    known = {name: value for name, value in named.items() if name in tuner.arg_names}
    dtypes = [str(value.dtype) for value in known.values() if hasattr(value, "dtype")]
    return (*[known[name] for name in tuner.keys if name in known], *dtypes)


def as_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, dict):
        return {str(name): as_json(item) for name, item in value.items()}
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def describe_config(config: Any) -> dict[str, Any]:
    return {"kwargs": as_json(config.kwargs), **{name: getattr(config, name, None) for name in OPTIONS}}


def own_config(tuner: Any, pinned: dict[str, Any]) -> Any:
    """Find the kernel's own Config with these values. It may have a pre_hook, which a file cannot hold."""
    wanted = {"kwargs": pinned["kwargs"], **{name: pinned.get(name) for name in OPTIONS}}
    return next((config for config in tuner.configs if describe_config(config) == wanted), None)


def build_config(tuner: Any, pinned: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Return a Config for this call, or raise ValueError with the reason why the kernel cannot use it."""
    config = own_config(tuner, pinned)
    if config is None:
        alike = [own for own in tuner.configs if own.kwargs.keys() ^ pinned["kwargs"].keys() <= _ROCM_OPTIONS]
        if not alike:
            takes = ", ".join(tuner.configs[0].kwargs) or "nothing"
            given = ", ".join(pinned["kwargs"]) or "nothing"
            raise ValueError(f"it sets {given}, but the kernel tunes {takes}")
        if any(own.pre_hook for own in alike):
            raise ValueError("it is none of the kernel's own configs, and those need their pre_hook")
        options = {name: pinned[name] for name in OPTIONS if pinned.get(name) is not None}
        config = type(alike[0])(pinned["kwargs"], **options)
    if tuner.early_config_prune is not None:
        positional = dict(zip(tuner.arg_names, args, strict=False))
        if config not in tuner.early_config_prune([*tuner.configs, config], positional, **kwargs):
            raise ValueError("the kernel's own pruning rules it out for these arguments")
    return config


def offered_values(tuner: Any) -> dict[str, list[Any]]:
    """Return the values that each tuned parameter has in the kernel's own configs on this GPU."""
    offered: dict[str, list[Any]] = {}
    for config in tuner.configs:
        for name, value in _tuned_values(describe_config(config)).items():
            if value not in offered.setdefault(name, []):
                offered[name].append(value)
    return offered


def not_offered(tuner: Any, pinned: dict[str, Any]) -> str:
    """Describe the pin's values that none of the kernel's own configs has, or return ""."""
    offered, values = offered_values(tuner), _tuned_values(pinned).items()
    missing = (f"{name} {value}" for name, value in values if value not in offered.get(name, [value]))
    return " and ".join(missing)


def _tuned_values(config: dict[str, Any]) -> dict[str, Any]:
    return {**config["kwargs"], "num_warps": config["num_warps"], "num_stages": config["num_stages"]}


def unread_constants(tuner: Any) -> set[str]:
    """Find constexpr parameters that the body never reads. They key tuning, but each value recompiles."""
    if tuner.fn.fn is not tuner.base_fn:
        return set()  # heuristics in between could read them
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(tuner.base_fn)))
    except (OSError, SyntaxError):
        return set()
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    constants = {name for name, kind in tuner.base_fn.__annotations__.items() if "constexpr" in str(kind)}
    return constants - read
