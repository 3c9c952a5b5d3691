"""Keep the results of two scans that every process runs when it imports transformers.

One reads the file list of every installed package, and the other the source of every model in transformers.
Each result is stored in the launch's cache, under a digest of a listing that is far quicker to make.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from launchspec_runtime.cache_layout import SCANS, VARIABLE
from launchspec_runtime.import_hooks import wrap_when_imported
from launchspec_runtime.shortcuts import Shortcut


def install() -> None:
    wrap_when_imported("importlib.metadata", "packages_distributions", _scan_packages)
    wrap_when_imported("transformers.utils.import_utils", "define_import_structure", _scan_models)


def _scan_packages(original: Any) -> Any:
    # The name of a package's metadata folder has its version.
    folders = (Path(folder) for folder in sys.path)
    return _kept(original, sorted(path.name for folder in folders for path in folder.glob("*.*-info")))


def _scan_models(original: Any, module_path: Any, *args: Any, **kwargs: Any) -> Any:
    scan = functools.partial(original, module_path, *args, **kwargs)
    folder = Path(str(module_path).removesuffix("__init__.py"))
    if folder.parts[-2:] != ("transformers", "models"):
        return scan()
    return _kept(scan, [sys.modules["transformers"].__version__, _sources_in(folder), args, kwargs])


@functools.cache
def _sources_in(folder: Path) -> list[tuple[str, int]]:
    """List the sources with their sizes, since some images add models to transformers or patch them."""
    found = []
    for top, folders, names in os.walk(folder):
        folders[:] = (name for name in folders if name != "__pycache__")
        found += [
            (f"{top}/{name}".removeprefix(str(folder)), os.stat(f"{top}/{name}").st_size) for name in names
        ]
    return sorted(found)


def _kept(scan: Callable[[], Any], listing: object) -> Any:
    path = Path(os.environ[VARIABLE], SCANS, hashlib.sha256(repr(listing).encode()).hexdigest())
    with contextlib.suppress(Exception):  # a damaged pickle can raise anything
        result = pickle.loads(path.read_bytes())
        Shortcut.KEEP_SCANS.note_taken()
        return result
    result = scan()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.tmp")
        draft.write_bytes(pickle.dumps(result))
        draft.replace(path)
    return result
