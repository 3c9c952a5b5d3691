"""A compiler for vLLM launch files, kernel choices and warmup tables.

The names in `__all__` are its Python API. Each is imported on first use, so that commands start quickly.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["Launch", "Problem", "Project", "SpecError", "compare", "compile_project", "evaluate", "update"]

if TYPE_CHECKING:
    from launchspec.diagnostics import Problem, SpecError
    from launchspec.pipeline import compile_project
    from launchspec.resolve._launch.evaluate import evaluate
    from launchspec.resolve._launch.model import Launch
    from launchspec.resolve._project import Project
    from launchspec.write.compare import compare
    from launchspec.write.update import update
else:
    _DEFINED_IN = {
        "Launch": "launchspec.resolve._launch.model",
        "Problem": "launchspec.diagnostics",
        "Project": "launchspec.resolve._project",
        "SpecError": "launchspec.diagnostics",
        "compare": "launchspec.write.compare",
        "compile_project": "launchspec.pipeline",
        "evaluate": "launchspec.resolve._launch.evaluate",
        "update": "launchspec.write.update",
    }

    def __getattr__(name: str) -> object:
        if name not in _DEFINED_IN:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_DEFINED_IN[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
