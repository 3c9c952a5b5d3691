"""Read the `recorded` section of warmup tables, and warn when this start differs from the recorded one."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import json
import logging
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

from launchspec_runtime.import_hooks import when_imported
from launchspec_runtime.warmup.table import WarmupError, WarmupTable, read_table, tables_from_environment

log = logging.getLogger("launchspec")

_RECORD_AGAIN = "so some kernels may compile under traffic; record it again here"


def launch_tables() -> list[WarmupTable]:
    """Read the launch's tables. Skip unreadable ones, which the worker reports."""
    tables = []
    for path in tables_from_environment():
        with contextlib.suppress(WarmupError):
            tables.append(read_table(path))
    return tables


def of_tables(tables: Iterable[WarmupTable]) -> list[Mapping[str, Any]]:
    """Return the `recorded` section of each table that was recorded with the installed vLLM."""
    sections = (table.recorded for table in tables)
    return [facts for facts in sections if "vllm" in facts and facts["vllm"] == version_of("vllm")]


def version_of(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def card() -> str | None:
    """Return the product name of this process's GPU, or None if it uses none."""
    torch = sys.modules.get("torch")
    return str(torch.cuda.get_device_name()) if torch and torch.cuda.is_initialized() else None


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]


def watch_moe(on_lookup: Callable[[str, str], None]) -> None:
    """Call `on_lookup(layer shape, config)` for each tuned MoE config that vLLM looks up."""

    def wrap(module: ModuleType) -> None:
        if (original := getattr(module, "get_moe_configs", None)) is None:
            return

        @functools.lru_cache
        @functools.wraps(original)
        def get_moe_configs(*args: Any, **kwargs: Any) -> Any:
            found = original(*args, **kwargs)
            arguments = inspect.signature(original).bind(*args, **kwargs).arguments
            shape = ",".join(f"{name}={value}" for name, value in arguments.items() if value)
            config = f"tuned {digest({str(size): found[size] for size in found})}" if found else "default"
            on_lookup(shape, config)
            return found

        module.get_moe_configs = get_moe_configs  # type: ignore[attr-defined]

    when_imported("vllm.model_executor.layers.fused_moe.fused_moe", wrap)


def warn_of_differences(tables: Iterable[WarmupTable]) -> None:
    """Warn now about a different GPU, and about a different MoE config when vLLM looks it up."""
    for table in tables:
        expected, actual = table.recorded.get("card"), card()
        if expected and actual and expected != actual:
            message = "launchspec: %s was recorded on %s and this is %s, %s"
            log.warning(message, table.name, expected, actual, _RECORD_AGAIN)
        if table.recorded.get("moe"):
            watch_moe(functools.partial(_compare_moe, table, set()))


def _compare_moe(table: WarmupTable, warned: set[str], shape: str, config: str) -> None:
    known = table.recorded["moe"]
    if known.get(shape) != config and shape not in warned:
        warned.add(shape)
        expected = known.get(shape) or f"for {' and '.join(known)}"
        message = "launchspec: %s was recorded with the MoE config %s, and %s has %s here, %s"
        log.warning(message, table.name, expected, shape, config, _RECORD_AGAIN)
