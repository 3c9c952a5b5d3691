"""What the tables of a launch say of the start that they were recorded in, and how this one differs."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

from launchspec_runtime.import_hooks import when_imported
from launchspec_runtime.warmup.table import Table, WarmupError, read_table

log = logging.getLogger("launchspec")

_AGAIN = "so some kernels may compile under traffic; record it again here"


def table_paths() -> list[str]:
    return [path for path in os.environ.get("LAUNCHSPEC_WARMUP", "").split(":") if path]


def of_launch() -> list[Mapping[str, Any]]:
    """`of_tables` for the launch's tables that can be read. The worker reports the others."""
    tables = []
    for path in table_paths():
        with contextlib.suppress(WarmupError):
            tables.append(read_table(path))
    return of_tables(tables)


def of_tables(tables: Iterable[Table]) -> list[Mapping[str, Any]]:
    """The `recorded` part of each table that was recorded with this vLLM."""
    return [facts for facts in map(_facts, tables) if "vllm" in facts and facts["vllm"] == version_of("vllm")]


def _facts(table: Table) -> Mapping[str, Any]:
    return table.recorded


def version_of(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def card() -> str | None:
    """The product name of this process's GPU, if it uses one."""
    torch = sys.modules.get("torch")
    return str(torch.cuda.get_device_name()) if torch and torch.cuda.is_initialized() else None


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]


def watch_moe(note: Callable[[str, str], None]) -> None:
    """Calls `note(layer shape, config)` for each tuned MoE config that vLLM looks up."""

    def wrap(module: ModuleType) -> None:
        if (original := getattr(module, "get_moe_configs", None)) is None:
            return

        @functools.lru_cache
        @functools.wraps(original)
        def get_moe_configs(*args: Any, **kwargs: Any) -> Any:
            found = original(*args, **kwargs)
            given = inspect.signature(original).bind(*args, **kwargs).arguments
            shape = ",".join(f"{name}={value}" for name, value in given.items() if value)
            note(shape, f"tuned {digest({str(size): found[size] for size in found})}" if found else "default")
            return found

        module.get_moe_configs = get_moe_configs  # type: ignore[attr-defined]

    when_imported("vllm.model_executor.layers.fused_moe.fused_moe", wrap)


def warn_of_differences(tables: Iterable[Table]) -> None:
    """Warns of another card now, and of another MoE config once vLLM looks it up."""
    for table in tables:
        then, now = _facts(table).get("card"), card()
        if then and now and then != now:
            log.warning("launchspec: %s was recorded on %s and this is %s, %s", table.name, then, now, _AGAIN)
        if _facts(table).get("moe"):
            watch_moe(functools.partial(_compare_moe, table, set()))


def _compare_moe(table: Table, said: set[str], shape: str, config: str) -> None:
    known = _facts(table)["moe"]
    if known.get(shape) != config and shape not in said:
        said.add(shape)
        then = known.get(shape) or f"for {' and '.join(known)}"
        message = "launchspec: %s was recorded with the MoE config %s, and %s has %s here, %s"
        log.warning(message, table.name, then, shape, config, _AGAIN)
