"""Prepare the folder that holds all of a launch's compile caches."""

from __future__ import annotations

import atexit
import importlib.machinery
import os
import shutil
import sys
import tempfile

from launchspec_runtime.cache_layout import BYTECODE, BYTECODE_VARIABLE, PARTS, VARIABLE


def prepare() -> None:
    """Create the folder, or a temporary one if that fails. Cache bytecode there if the image has none."""
    if not (folder := os.environ.get(VARIABLE)):
        return
    try:
        for part in PARTS.values():
            os.makedirs(os.path.join(folder, part), exist_ok=True)
            tempfile.TemporaryFile(dir=os.path.join(folder, part)).close()
    except OSError as error:
        folder = _use_temporary_folder(folder, error)
    if os.environ.get(BYTECODE_VARIABLE) != "0" and not sys.pycache_prefix and _lacks_bytecode():
        sys.pycache_prefix = os.environ["PYTHONPYCACHEPREFIX"] = f"{folder}/{BYTECODE}"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        sys.dont_write_bytecode = False


def _use_temporary_folder(folder: str, error: OSError) -> str:
    temporary, owner = tempfile.mkdtemp(prefix="launchspec-cache-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(temporary, ignore_errors=True) if os.getpid() == owner else None)
    print(
        f"launchspec: cannot write to the cache {folder} ({error.strerror}), so this start uses {temporary}",
        file=sys.stderr,
    )
    for name, part in {**PARTS, "PYTHONPYCACHEPREFIX": BYTECODE}.items():
        if os.environ.get(name) == f"{folder}/{part}":
            os.environ[name] = f"{temporary}/{part}"
    os.environ[VARIABLE] = temporary
    return temporary


def _lacks_bytecode() -> bool:
    """Check that vLLM has no .pyc files. A pycache prefix would hide any that the image has."""
    spec = importlib.machinery.PathFinder.find_spec("vllm")
    if spec is None or spec.origin is None:
        return False
    # Only serving imports this module, so a step of the image's build cannot have compiled it by accident.
    name = f"gpu_worker.{sys.implementation.cache_tag}.pyc"
    return not os.path.exists(os.path.join(os.path.dirname(spec.origin), "v1/worker/__pycache__", name))
