"""The one folder that holds a launch's compile caches."""

from __future__ import annotations

import atexit
import importlib.machinery
import os
import shutil
import sys
import tempfile

from launchspec_runtime.cache_layout import BYTECODE, BYTECODE_VARIABLE, PARTS, VARIABLE


def prepare() -> None:
    """Creates the folder, or takes another where that fails, and keeps bytecode there if need be."""
    if not (folder := os.environ.get(VARIABLE)):
        return
    try:
        for part in PARTS.values():
            os.makedirs(os.path.join(folder, part), exist_ok=True)
            tempfile.TemporaryFile(dir=os.path.join(folder, part)).close()
    except OSError as error:
        folder = _replace(folder, error)
    if os.environ.get(BYTECODE_VARIABLE) != "0" and not sys.pycache_prefix and _lacks_bytecode():
        sys.pycache_prefix = os.environ["PYTHONPYCACHEPREFIX"] = f"{folder}/{BYTECODE}"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        sys.dont_write_bytecode = False


def _replace(folder: str, error: OSError) -> str:
    other, owner = tempfile.mkdtemp(prefix="launchspec-cache-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(other, ignore_errors=True) if os.getpid() == owner else None)
    print(
        f"launchspec: cannot write to the cache {folder} ({error.strerror}), so this start uses {other}",
        file=sys.stderr,
    )
    for name, part in {**PARTS, "PYTHONPYCACHEPREFIX": BYTECODE}.items():
        if os.environ.get(name) == f"{folder}/{part}":
            os.environ[name] = f"{other}/{part}"
    os.environ[VARIABLE] = other
    return other


def _lacks_bytecode() -> bool:
    """A prefix hides the bytecode that an image has, so it pays only where there is none."""
    spec = importlib.machinery.PathFinder.find_spec("vllm")
    if spec is None or spec.origin is None:
        return False
    # Only serving imports this module, so a step of the image's build has not left its bytecode by chance.
    name = f"gpu_worker.{sys.implementation.cache_tag}.pyc"
    return not os.path.exists(os.path.join(os.path.dirname(spec.origin), "v1/worker/__pycache__", name))
