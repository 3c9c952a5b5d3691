"""Start the runtime before a program's first line, when this folder is on PYTHONPATH.

An installed runtime does the same through a .pth file.
"""

import importlib.machinery
import importlib.util
import os
import sys

if any(map(os.environ.get, ("LAUNCHSPEC_CACHE", "LAUNCHSPEC_PINS", "LAUNCHSPEC_WARMUP"))):
    importlib.import_module("launchspec_runtime.startup.early").begin()

# This file shadows the next sitecustomize on the path, such as the distribution's, so it runs that one too.
# Visited folders are remembered, because an observer's sitecustomize would run this file again.
_visited = vars(sys).setdefault("_launchspec_sites", set())
_folders = list(dict.fromkeys(map(os.path.abspath, sys.path)))
_later = _folders[_folders.index(os.path.dirname(os.path.abspath(__file__))) + 1 :]
_unvisited = [path for path in _later if path not in _visited]
_spec = importlib.machinery.PathFinder.find_spec("sitecustomize", _unvisited)
if _spec is not None and _spec.loader is not None and _spec.origin:
    _visited.add(os.path.dirname(os.path.abspath(_spec.origin)))
    _spec.loader.exec_module(importlib.util.module_from_spec(_spec))
