"""Whether this host has what a bundle's launches were made for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from typing import Any

from launchspec.bundles.checking import Finding

# A field of the manifest: what people call it, and the distributions that can provide it.
_NEEDS = {
    "vllm": ("vLLM", ("vllm",)),
    "fla": ("FLA", ("fla-core", "flash-linear-attention")),
    "triton": ("Triton", ("triton", "triton-rocm", "pytorch-triton", "pytorch-triton-rocm")),
    "device": ("the device class", ()),
}

Launches = Mapping[str, Mapping[str, Any]]


def survey_host(launches: Launches, device_class: Callable[[], str]) -> dict[str, str | None]:
    """What this host has, for the fields that some launch pins."""
    return {
        field: _installed(distributions) if distributions else device_class()
        for field, (_, distributions) in _NEEDS.items()
        if any(launch[field] for launch in launches.values())
    }


def mismatches(launches: Launches, host: Mapping[str, str | None]) -> Iterator[Finding]:
    for field, found in host.items():
        wanting: dict[str, list[str]] = {}
        for stem, launch in launches.items():
            if launch[field] and _release(launch[field]) != _release(found or ""):
                wanting.setdefault(launch[field], []).append(stem)
        for wanted, (first, *rest) in wanting.items():
            who = f"{first} and {len(rest)} more need" if rest else f"{first} needs"
            yield Finding(
                "host", None, f"{who} {_NEEDS[field][0]} {wanted}, and this host has {found or 'none'}"
            )


def describe_host(host: Mapping[str, str | None]) -> str:
    return ", ".join(f"{_NEEDS[field][0]} {found}" for field, found in host.items())


def _installed(distributions: tuple[str, ...]) -> str | None:
    versions = (found.version for name in distributions for found in metadata.distributions(name=name))
    return next(versions, None)


def _release(version: str) -> str:
    """The version without a label such as +cu128 or .post1, which `vllm:` drops too."""
    return version.partition("+")[0].partition(".post")[0]
