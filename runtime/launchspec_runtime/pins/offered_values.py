"""The values among which a kernel chooses by itself, on the GPU of this process."""

from __future__ import annotations

from typing import Any

from launchspec_runtime.pins.kernel import describe_config


def _choices(config: dict[str, Any]) -> dict[str, Any]:
    return {**config["kwargs"], "num_warps": config["num_warps"], "num_stages": config["num_stages"]}


def offers_of(tuner: Any) -> dict[str, list[Any]]:
    """The values that the kernel's own configs have in this process, by name."""
    offered: dict[str, list[Any]] = {}
    for config in tuner.configs:
        for name, value in _choices(describe_config(config)).items():
            if value not in offered.setdefault(name, []):
                offered[name].append(value)
    return offered


def not_offered(tuner: Any, pinned: dict[str, Any]) -> str:
    """The pin's values that none of the kernel's own configs has, in words."""
    offered = offers_of(tuner)
    strangers = (
        f"{n} {value}" for n, value in _choices(pinned).items() if value not in offered.get(n, [value])
    )
    return " and ".join(strangers)
