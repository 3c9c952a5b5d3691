"""A Triton cache that still hits after it is moved or copied to another path.

Triton lists each kernel's files by absolute path. Warmup installs this manager by itself; any other process
can ask for it with TRITON_CACHE_MANAGER=launchspec_runtime.warmup.cache:MovableCache.
"""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any


def install() -> None:
    from triton import knobs

    if knobs.cache.manager_class is None:
        knobs.cache.manager_class = _define()


def __getattr__(name: str) -> Any:
    # Defined on first use, so that this module imports without Triton.
    if name == "MovableCache":
        globals()[name] = _define()
        return globals()[name]
    raise AttributeError(name)


def _define() -> type:
    from triton.runtime.cache import FileCacheManager

    class MovableCache(FileCacheManager):  # type: ignore[misc]
        def get_group(self, filename: str) -> dict[str, str] | None:
            try:
                with open(os.path.join(self.cache_dir, f"__grp__{filename}"), "rb") as file:
                    listed = json.load(file)["child_paths"]
                here = {name: os.path.join(self.cache_dir, os.path.basename(name)) for name in listed}
            except (OSError, ValueError, KeyError, TypeError):
                return None
            # A copy that was cut short is a miss, and is compiled again.
            if not all(map(os.path.exists, here.values())):
                return None
            if here != listed:
                # Mended where the folder is writable, so that plain Triton hits here too.
                with contextlib.suppress(OSError):
                    self.put_group(filename, here)
            return here

    return MovableCache
