"""Convert between `module:name` references and objects, running no code other than imports."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
from types import ModuleType
from typing import Any

from launchspec_runtime.warmup.table import WarmupError

_MAX_WRAPPERS = 16


def find(reference: str) -> Any:
    module_name, _, path = reference.partition(":")
    words = [*module_name.split("."), *path.split(".")]
    # Importing a package's __main__ starts its program.
    if "__main__" in words or not all(word.replace("-", "_").isidentifier() for word in words):
        raise WarmupError(f'"{reference}" is not of the form module:name')
    found: Any = _import(module_name)
    for word in path.split("."):
        try:
            found = inspect.getattr_static(found, word)
        except AttributeError:
            raise WarmupError(f"{module_name} has no {path}{release_of(module_name)}") from None
        if isinstance(found, staticmethod):
            found = found.__func__
    return found


def find_kernel(reference: str) -> Any:
    """Return the `triton.jit` function inside any autotuner and heuristics wrappers."""
    found = find(reference)
    kernel = _unwrap(found)
    if kernel is None:
        raise WarmupError(f"{reference} is a {type(found).__name__}, not a Triton kernel")
    return kernel


def name_of(thing: Any) -> str:
    """Return a reference by which another process can find this class or `triton.jit` function."""
    module = sys.modules.get(thing.__module__)
    if module is not None:
        module_name = _script_name(module) if module is sys.modules.get("__main__") else thing.__module__
        # A kernel made by a factory is found under the module variable that holds it.
        for path in (thing.__qualname__, *vars(module)):
            try:
                found = find(f"{module_name}:{path}")
            except WarmupError:
                continue
            if found is thing or _unwrap(found) is thing:
                return f"{module_name}:{path}"
    raise WarmupError(f"no import of {thing.__module__} reaches it; define it at the top level of a module")


def release_of(module_name: str) -> str:
    """Return " in <package> <version>" for a message, or "" if the version is unknown."""
    package = module_name.partition(".")[0]
    version = getattr(sys.modules.get(package), "__version__", None)
    return f" in {package} {version}" if version else ""


def _import(name: str) -> ModuleType:
    main = sys.modules.get("__main__")
    if main is not None and name == _script_name(main):
        return main
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise WarmupError(f"cannot import {name}{release_of(name)}: {error}") from None


def _script_name(main: ModuleType) -> str:
    """Return the name under which the running script can be imported."""
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return os.path.splitext(os.path.basename(getattr(main, "__file__", None) or "__main__"))[0]


def _unwrap(found: Any) -> Any:
    from triton.runtime.jit import JITCallable

    for _ in range(_MAX_WRAPPERS):
        if found is None or issubclass(type(found), JITCallable):
            return found
        found = inspect.getattr_static(found, "fn", None)
    return None
