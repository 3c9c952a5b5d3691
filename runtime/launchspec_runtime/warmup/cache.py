"""Triton's disk cache: choose its folder, lock its entries, and make it hit after a move to another path.

Triton lists each kernel's files by absolute path, which MovableCache ignores. Warmup installs that manager
itself; any other process can use it with TRITON_CACHE_MANAGER=launchspec_runtime.warmup.cache:MovableCache.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import zlib
from collections.abc import Iterator
from typing import Any

VARIABLE = "TRITON_CACHE_DIR"


@contextlib.contextmanager
def triton_cache_at(folder: str | None) -> Iterator[None]:
    """Set the folder for a block, since vLLM and Inductor change it once torch.compile starts."""
    current = os.environ.get(VARIABLE)
    _set_folder(folder)
    try:
        yield
    finally:
        _set_folder(current)


def _set_folder(folder: str | None) -> None:
    if folder is None:
        os.environ.pop(VARIABLE, None)
    else:
        os.environ[VARIABLE] = folder


@contextlib.contextmanager
def locked(name: str) -> Iterator[None]:
    """Lock `name` against other processes that share the folder, so that it is compiled only once."""
    from triton import knobs

    with contextlib.ExitStack() as held:
        # Without a lock, the work is at worst done twice.
        with contextlib.suppress(OSError):
            os.makedirs(knobs.cache.dir, exist_ok=True)
            file = held.enter_context(open(os.path.join(knobs.cache.dir, "launchspec.lock"), "ab"))
            fcntl.lockf(file, fcntl.LOCK_EX, 1, zlib.crc32(name.encode()))
        yield


def install() -> None:
    from triton import knobs

    if knobs.cache.manager_class is None:
        knobs.cache.manager_class = _define_manager()


def __getattr__(name: str) -> Any:
    # Defined on first use, so that this module imports without Triton.
    if name == "MovableCache":
        globals()[name] = _define_manager()
        return globals()[name]
    raise AttributeError(name)


def _define_manager() -> type:
    from triton.runtime.cache import FileCacheManager

    class MovableCache(FileCacheManager):  # type: ignore[misc]
        def get_group(self, filename: str) -> dict[str, str] | None:
            try:
                with open(os.path.join(self.cache_dir, f"__grp__{filename}"), "rb") as file:
                    listed = json.load(file)["child_paths"]
                paths = {name: os.path.join(self.cache_dir, os.path.basename(name)) for name in listed}
            except (OSError, ValueError, KeyError, TypeError):
                return None
            # An incomplete copy is a miss, and is compiled again.
            if not all(map(os.path.exists, paths.values())):
                return None
            if paths != listed:
                # Fix the index if the folder is writable, so that plain Triton hits here too.
                with contextlib.suppress(OSError):
                    self.put_group(filename, paths)
            return paths

    return MovableCache
