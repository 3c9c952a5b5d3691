"""Load the engine's tokenizer while the engine waits. vLLM loads it last, after the model's warmup."""

from __future__ import annotations

import contextlib
import os
import sys
from types import SimpleNamespace
from typing import Any

from launchspec_runtime.import_hooks import wrap_when_imported
from launchspec_runtime.shortcuts import Shortcut
from launchspec_runtime.startup import ranks
from launchspec_runtime.startup.arguments import Arguments

_EXECUTOR = "vllm.v1.executor.multiproc_executor"
_TOKENIZER_FLAGS = (
    *("tokenizer", "skip-tokenizer-init", "trust-remote-code", "revision", "code-revision", "hf-"),
    *("runner", "convert", "config-format"),
)


def load_beside_workers() -> None:
    """Make an engine load its tokenizer while it waits for its worker processes to load the model."""
    wrap_when_imported(_EXECUTOR, "MultiprocExecutor._init_executor", _start_workers)


def _start_workers(original: Any, executor: Any) -> Any:
    from unittest import mock

    workers = sys.modules[_EXECUTOR].WorkerProc
    wait = workers.wait_for_ready

    def load_and_wait(*args: Any, **kwargs: Any) -> Any:
        # On a further node, the server starts the workers and there is no engine.
        if ranks.role_of() == "engine":
            _load(executor.vllm_config.model_config)
        return wait(*args, **kwargs)

    with mock.patch.object(workers, "wait_for_ready", load_and_wait):
        return original(executor)


def plain_folder(given: Arguments) -> str | None:
    """Return the model's folder, if no argument changes how its tokenizer is loaded."""
    is_plain = not any(name.startswith(_TOKENIZER_FLAGS) for name in given)
    return given["model"] if is_plain and os.path.isdir(given.get("model", "")) else None


def load_from(folder: str) -> None:
    """Load a `plain_folder`'s tokenizer in an early engine, which has no config yet."""
    defaults = {"runner_type": "generate", "tokenizer_mode": "auto", "tokenizer_revision": None}
    off = {"skip_tokenizer_init": False, "trust_remote_code": False}
    _load(SimpleNamespace(model=folder, tokenizer=folder, **defaults, **off))


def _load(model_config: Any) -> None:
    # vLLM keeps the result for the engine's own call, which reports any failure.
    with contextlib.suppress(Exception):
        load = sys.modules["vllm.v1.structured_output"].cached_tokenizer_from_config
        if load(model_config=model_config) is not None:
            Shortcut.EARLY_TOKENIZER.note_taken()
