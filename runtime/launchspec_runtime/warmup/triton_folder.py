"""The folder in which Triton keeps what it compiles."""

from __future__ import annotations

import contextlib
import fcntl
import os
import zlib
from collections.abc import Iterator

VARIABLE = "TRITON_CACHE_DIR"


@contextlib.contextmanager
def triton_cache_at(folder: str | None) -> Iterator[None]:
    """Sets the folder for a block, since vLLM and Inductor point it away once torch.compile starts."""
    current = os.environ.get(VARIABLE)
    _set(folder)
    try:
        yield
    finally:
        _set(current)


def _set(folder: str | None) -> None:
    if folder is None:
        os.environ.pop(VARIABLE, None)
    else:
        os.environ[VARIABLE] = folder


@contextlib.contextmanager
def claim(name: str) -> Iterator[None]:
    """Waits while another process that shares the folder works on `name`, so that it is compiled once."""
    from triton import knobs

    with contextlib.ExitStack() as held:
        # Without a lock, the work is at worst done twice.
        with contextlib.suppress(OSError):
            os.makedirs(knobs.cache.dir, exist_ok=True)
            file = held.enter_context(open(os.path.join(knobs.cache.dir, "launchspec.lock"), "ab"))
            fcntl.lockf(file, fcntl.LOCK_EX, 1, zlib.crc32(name.encode()))
        yield
