"""What the runtime does in `vllm serve` before vLLM is imported."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from itertools import pairwise

from launchspec_runtime.cache_layout import BYTECODE, VARIABLE

_begun = False


def begin() -> None:
    """Runs at the start of every Python process of a launch, and does its work in the server's."""
    global _begun
    # A server that began with PYTHONDONTWRITEBYTECODE hands -B down to its processes.
    if sys.pycache_prefix == f"{os.environ.get(VARIABLE)}/{BYTECODE}":
        sys.dont_write_bytecode = False
    if _begun or not is_server(sys.orig_argv):
        return
    _begun = True

    from launchspec_runtime.shortcuts import Shortcut
    from launchspec_runtime.startup import (
        cache_folder,
        engine_handover,
        garbage_collection,
        model_inspection,
        recorded,
        shipped_cache,
    )

    facts = recorded.of_launch()
    steps = {
        "the cache folder is not prepared": cache_folder.prepare,
        "the start cache is not unpacked early": shipped_cache.unpack_meanwhile,
    }
    if Shortcut.SKIP_INSPECTION.is_on:
        steps["the model is inspected as usual"] = lambda: model_inspection.answer_from(facts)
    if Shortcut.EARLY_IMPORTS.is_on:
        steps["the engine starts as usual"] = lambda: engine_handover.start_standby(facts)
    if Shortcut.FEWER_COLLECTIONS.is_on:
        steps["garbage is collected as usual"] = garbage_collection.pause_for_imports
    for outcome, step in steps.items():
        try:
            step()
        except Exception as error:
            print(f"launchspec: {outcome}: {error}", file=sys.stderr)


def is_server(command: Sequence[str]) -> bool:
    """Whether a Python command line starts vLLM's server."""
    for word, following in pairwise([*command[1:], ""]):
        if word.startswith("vllm.entrypoints.") and word.endswith(".api_server"):
            return True
        if os.path.basename(word) in ("vllm", "vllm.entrypoints.cli.main"):
            return following == "serve"
        if not word.startswith("-") or word == "-c":
            break
    return False
