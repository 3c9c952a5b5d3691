"""Describe this process's device class and versions, to compare with those of a recording."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

LABELS = {"device": "device class", "triton": "Triton", "fla": "FLA", "vllm": "vLLM"}


def describe(package: str) -> dict[str, str]:
    """Return the device class and the versions that matter to a kernel of `package`. Needs Triton."""
    found = {"device": _device_class()}
    for name in ("triton", package):
        version = getattr(sys.modules.get(name), "__version__", None)
        if name in LABELS and version:
            found[name] = str(version).partition("+")[0]
    return found


def differences(recorded: Mapping[str, Any], found: Mapping[str, str]) -> list[str]:
    return [
        f"recorded with {LABELS[name]} {recorded[name]}, but this process has {value}"
        for name, value in found.items()
        if recorded.get(name) not in (None, value)
    ]


def _device_class() -> str:
    import triton

    if triton.knobs.runtime.interpret:
        return "cpu:interpreter"
    target = triton.runtime.driver.active.get_current_target()
    if target.backend == "cuda":
        return f"cuda:sm{target.arch}"
    if target.backend == "hip":
        return f"rocm:{target.arch}"
    # Other back ends describe their architecture with a mapping.
    return f"{target.backend}:{target.arch if isinstance(target.arch, str | int) else 'any'}"
