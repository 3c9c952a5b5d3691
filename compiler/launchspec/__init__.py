"""A compiler for vLLM launch files, kernel choices and warmup tables.

The names in `__all__` are its Python API. Each is imported on first use, so that commands start quickly.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["Launch", "Problem", "Project", "SpecError", "compare", "compile_project", "evaluate", "update"]

if TYPE_CHECKING:
    from launchspec.base.problems import Problem, SpecError
    from launchspec.pipeline.compile import compile_project
    from launchspec.pipeline.resolve.launch.evaluate import evaluate
    from launchspec.pipeline.resolve.launch.model import Launch
    from launchspec.pipeline.resolve.project import Project
    from launchspec.pipeline.write.compare import compare
    from launchspec.pipeline.write.update import update
else:
    _DEFINED_IN = {
        "Launch": "launchspec.pipeline.resolve.launch.model",
        "Problem": "launchspec.base.problems",
        "Project": "launchspec.pipeline.resolve.project",
        "SpecError": "launchspec.base.problems",
        "compare": "launchspec.pipeline.write.compare",
        "compile_project": "launchspec.pipeline.compile",
        "evaluate": "launchspec.pipeline.resolve.launch.evaluate",
        "update": "launchspec.pipeline.write.update",
    }

    def __getattr__(name: str) -> object:
        if name not in _DEFINED_IN:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_DEFINED_IN[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
