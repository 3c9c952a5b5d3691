"""The steps that run in `vllm serve` before vLLM is imported."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from itertools import pairwise

from launchspec_runtime import plugin
from launchspec_runtime.cache_layout import BYTECODE, VARIABLE

_begun = False


def begin() -> None:
    """Register the plugin, and in the server run the early steps. Each process of a launch calls this."""
    global _begun
    plugin.register()
    # A server that was started with PYTHONDONTWRITEBYTECODE passes -B to its child processes.
    if sys.pycache_prefix == f"{os.environ.get(VARIABLE)}/{BYTECODE}":
        sys.dont_write_bytecode = False
    if _begun or not is_server(sys.orig_argv):
        return
    _begun = True

    from launchspec_runtime.shortcuts import Shortcut, share_list
    from launchspec_runtime.startup import (
        apply_start_cache,
        arguments,
        cache_folder,
        engine_first,
        garbage_collection,
        handover,
        head_start,
        model_inspection,
        read_ahead,
        recorded,
    )

    tables = recorded.launch_tables()
    facts, given = recorded.of_tables(tables), arguments.read(sys.orig_argv)
    # Each step is keyed by the message to print if it fails.
    steps = {
        "the cache folder is not prepared": cache_folder.prepare,
        "the start cache is not unpacked early": apply_start_cache.unpack_in_background,
        "the log will not list every shortcut": share_list,
    }
    if Shortcut.READ_AHEAD.is_on:
        steps["the weights are read as usual"] = lambda: read_ahead.start(given)
    if Shortcut.HEAD_START.is_on:
        steps["slow kernels get no head start"] = lambda: head_start.start(tables)
    if Shortcut.ENGINE_FIRST.is_on:
        steps["the tokenizer loads first"] = lambda: engine_first.install("chat-template" in given)
    if Shortcut.SKIP_INSPECTION.is_on:
        steps["the model is inspected as usual"] = lambda: model_inspection.use_recorded(facts)
    if Shortcut.EARLY_IMPORTS.is_on:
        steps["the engine starts as usual"] = lambda: handover.start_for_server(given, facts)
    if Shortcut.FEWER_COLLECTIONS.is_on:
        steps["garbage is collected as usual"] = garbage_collection.pause_for_imports
    for message, step in steps.items():
        try:
            step()
        except Exception as error:
            print(f"launchspec: {message}: {error}", file=sys.stderr)


def is_server(command: Sequence[str]) -> bool:
    """Check whether a Python command line starts vLLM's server."""
    for word, following in pairwise([*command[1:], ""]):
        if word.startswith("vllm.entrypoints.") and word.endswith(".api_server"):
            return True
        if os.path.basename(word) in ("vllm", "vllm.entrypoints.cli.main"):
            return following == "serve"
        if not word.startswith("-") or word == "-c":
            break
    return False
