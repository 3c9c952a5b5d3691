"""Classes for vLLM's command line. vLLM stops if it cannot import one, which exposes a missing runtime.

    --worker-extension-cls launchspec_runtime.worker.Extension
    --worker-cls launchspec_runtime.worker.Worker        (when the launch has an extension of its own)

Importing this module installs the plugin, so it also works where the package is only on PYTHONPATH.
"""

from __future__ import annotations

from typing import Any

from launchspec_runtime import plugin

plugin.install()


class Extension:
    """Empty, because vLLM refuses an extension that overrides any of the worker's methods."""


def __getattr__(name: str) -> Any:
    if name == "Worker":
        from vllm.v1.worker.gpu_worker import Worker

        return Worker
    raise AttributeError(name)
