"""A compiler for vLLM launch files, kernel choices and warmup tables.

The names in `__all__` are its Python API, which docs/api.md describes. Each is imported on first use.
"""

import importlib
import sys
from typing import TYPE_CHECKING

from launchspec._released import Finder as _Finder

__version__ = "0.1.0"
__all__ = ["Launch", "Problem", "Project", "SpecError", "compare", "compile_project", "evaluate", "update"]

sys.meta_path.insert(0, _Finder())

if TYPE_CHECKING:
    from launchspec._api import (
        Launch,
        Problem,
        Project,
        SpecError,
        compare,
        compile_project,
        evaluate,
        update,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("launchspec._api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
