"""Starts the runtime before a program's first line, where this file's folder is on PYTHONPATH.

An installed runtime does the same through a .pth file.
"""

import importlib.machinery
import importlib.util
import os
import sys

if any(map(os.environ.get, ("LAUNCHSPEC_CACHE", "LAUNCHSPEC_PINS", "LAUNCHSPEC_WARMUP"))):
    importlib.import_module("launchspec_runtime.startup.early").begin()

# This file hides the next one of its name, such as the distribution's.
# That one may be an observer's, which runs this one again.
_run = vars(sys).setdefault("_launchspec_sites", set())
_places = list(dict.fromkeys(map(os.path.abspath, sys.path)))
_later = _places[_places.index(os.path.dirname(os.path.abspath(__file__))) + 1 :]
_spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [one for one in _later if one not in _run])
if _spec is not None and _spec.loader is not None and _spec.origin:
    _run.add(os.path.dirname(os.path.abspath(_spec.origin)))
    _spec.loader.exec_module(importlib.util.module_from_spec(_spec))
