"""An observer that reports the constants of vLLM's modules once the model is loaded, and ends the engine."""

import os
import sys

from launchspec_runtime import plugin


def _is_constant(value):
    return (
        all(map(_is_constant, value)) if type(value) in (list, tuple) else type(value) in (bool, int, float)
    )


def install(emit):
    def report():
        modules = {name: module for name, module in dict(sys.modules).items() if name.startswith("vllm.")}
        constants = {
            f"{name}:{key}": value
            for name, module in modules.items()
            for key, value in dict(getattr(module, "__dict__", {})).items()
            if _is_constant(value)
        }
        emit({"constants": constants, "early": "be_early_process" in str(sys.orig_argv)})
        os._exit(0)

    def attach(worker):
        load_model = worker.load_model
        worker.load_model = lambda *args, **kwargs: [load_model(*args, **kwargs), report()]

    plugin.worker_listeners.append(attach)
