"""The autotuned kernels of each FLA release, as `launchspec_runtime.pins.survey` listed them."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any

Definition = dict[str, Any]

_FOLDER = Path(__file__).with_name("fla")


@cache
def releases() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.json")))


@cache
def catalog(release: str) -> dict[str, list[Definition]]:
    """Return the release's kernel definitions by name. Several kernels may share a name."""
    kernels: dict[str, list[Definition]] = json.loads((_FOLDER / f"{release}.json").read_bytes())["kernels"]
    return kernels
