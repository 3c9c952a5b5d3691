"""Make Triton's autotuner use recorded configs instead of timing its candidates.

    pins.activate("generated/fla/cuda-sm90/qwen")      # the whole process
    with pins.use("generated/fla/cuda-sm90/other"):    # this thread or task, for the block
        ...

Both work before or after the kernels' modules are imported. A pin that does not fit is a warning,
or a PinError when `strict` is true; `strict` defaults to the variable LAUNCHSPEC_STRICT.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from launchspec_runtime.pins import dispatch
from launchspec_runtime.pins.scope import PinScope
from launchspec_runtime.pins.table import PinError, PinFolder

__all__ = ["PinError", "activate", "use"]


def activate(folder: str | os.PathLike[str], *, strict: bool | None = None) -> None:
    """Pin every thread of this process to the choices in `folder`, outside `use` blocks."""
    dispatch.process_scope = _scope(os.path.abspath(folder), strict)


@contextmanager
def use(folder: str | os.PathLike[str], *, strict: bool | None = None) -> Iterator[None]:
    """Pin the current thread or asyncio task for a block. This also works as a decorator."""
    token = dispatch.local_scope.set(_scope(os.path.abspath(folder), strict))
    try:
        yield
    finally:
        dispatch.local_scope.reset(token)


@cache
def _scope(folder: str, strict: bool | None) -> PinScope:
    scope = PinScope(PinFolder(Path(folder)), strict)
    dispatch.install()
    return scope
