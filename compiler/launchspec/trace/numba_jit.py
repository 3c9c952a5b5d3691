"""The decorator for the loops that numba compiles."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    try:
        return cast(_Function, numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:
        # Nowhere to keep the machine code, as in a read-only image.
        return cast(_Function, numba.njit(nogil=True)(function))
