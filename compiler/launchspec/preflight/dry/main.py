"""The warm process: import vLLM once, and fork a dry start for each connection that launchspec passes in.

This process and its children exchange lines of JSON with launchspec. The first job's card and variables apply
during the import. The process reports which of them were read: only jobs that agree on those may reuse it.
"""

from __future__ import annotations

import contextlib
import gc
import importlib.util
import json
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn
from unittest import mock

from . import isolation

# Most launches need these, and each fork would otherwise import them again.
_PRELOADED = (
    *("v1.worker.gpu_worker", "v1.worker.gpu_model_runner", "v1.worker.gpu.model_runner"),
    *("model_executor.models.llama", "model_executor.models.qwen3_moe", "model_executor.models.qwen3_5"),
    *("v1.attention.backends.flash_attn", "v1.attention.backends.triton_attn"),
    *("v1.attention.backends.flashinfer", "v1.attention.backends.flex_attention"),
    "v1.core.sched.async_scheduler",
    *("v1.engine.async_llm", "renderers.hf"),
)


def main(descriptor: str) -> None:
    control = socket.socket(fileno=int(descriptor))
    first = _receive(control)
    os.environ.update(first["env"])
    scratch = os.getcwd()
    # Python has found its packages by now, and libraries put their caches under HOME.
    os.environ["HOME"] = scratch
    isolation.forbid_connections()
    # An environment of launchspec's own is built without bytecode, and gets it as modules are first imported.
    allow_any_write = isolation.forbid_writes_outside(
        scratch, sys.prefix if first["saves_bytecode"] else None
    )
    sys.dont_write_bytecode = not first["saves_bytecode"]
    try:
        with _recording_variables() as read:
            serve, gpu = import_vllm(first["card"])
    except BaseException as error:
        traceback.print_exc()
        _send(control, {"failure": f"{type(error).__name__}: {error}"})
        os._exit(1)
    # Every job here agrees on those that were read, and vLLM reads some of them again as it forks.
    for name in first["env"].keys() - read:
        os.environ.pop(name, None)
    gc.freeze()
    _send(control, {"env": sorted(read), "card": sorted(gpu.facts_read)})
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(control, 1, 2)[1]:
        with socket.socket(fileno=descriptors[0]) as connection, open(descriptors[1], "wb") as log:
            if not os.fork():
                control.close()
                for stream in 1, 2:
                    os.dup2(log.fileno(), stream)
                _run_job(connection, serve, gpu, allow_any_write)
    os._exit(0)


def import_vllm(card: dict[str, Any]) -> tuple[Any, Any]:
    found = importlib.util.find_spec("vllm")
    if not (found and found.origin):
        raise ImportError("No module named 'vllm'")
    from . import gpu, operators, stub_libraries
    from .kernels import triton_driver
    from .rocm import device, kernels, libraries

    gpu.GPU.card = card
    on_amd = bool(gpu.GPU.fact("gfx"))
    stub_libraries.install(on_amd)
    triton_driver.install()
    # Import this before torch.cuda is patched, so that torch sets itself up as for a CPU.
    import_module("torch._dynamo")
    gpu.patch_cuda()
    operators.install(Path(found.origin).parent)
    if on_amd:
        device.patch_hip()
        kernels.install()
        libraries.install()
    sys.meta_path.insert(0, _PlatformsAsOnLinux)
    from . import serve_arguments, tokenizer_copies

    tokenizer_copies.install()
    serve = serve_arguments.Serve()
    for name in _PRELOADED:
        # A module that is missing or fails to import matters only to a launch that needs it.
        with contextlib.suppress(Exception):
            import_module(f"vllm.{name}")
    with contextlib.suppress(Exception):
        import_module("vllm.model_executor.layers.quantization").get_quantization_config("fp8")
    # A new process would have no stand-ins.
    registry: Any = import_module("vllm.model_executor.models.registry")
    registry._run_in_subprocess = lambda function: function()
    # With no network, a second try at a file cannot go better than the first.
    vars(import_module("vllm.transformers_utils.repo_utils"))["time"] = mock.Mock(wraps=time, sleep=int)
    return serve, gpu.GPU


class _PlatformsAsOnLinux(SourceFileLoader):
    """Keeps vLLM from turning on its CPU platform beside the GPU's, as it does on any Mac.

    It is a loader because `import vllm` already chooses the platform.
    """

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "vllm.platforms" else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        plugins = module.builtin_platform_plugins
        plugins["cpu"] = mock.patch.object(sys, "platform", "linux")(plugins["cpu"])


def _run_job(
    connection: socket.socket, serve: Any, gpu: Any, allow_any_write: Callable[[], None]
) -> NoReturn:
    from .forks import exit_now

    try:
        from .engine import DryStart

        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        job = _receive(connection)
        signal.alarm(job["seconds"])
        if job["trusted"]:
            sys.dont_write_bytecode = True  # which would go beside the model's code too
            allow_any_write()
        isolation.forbid_subprocesses()
        os.chdir(job["folder"])
        os.environ.update(job["env"])
        gpu.card, gpu.count = job["card"], job["gpus"]
        forget_gpu_count()
        _send(connection, DryStart(serve, job).run())
    except BaseException:
        traceback.print_exc()
    exit_now()


def forget_gpu_count() -> None:
    for module, maker in (
        ("platforms.cuda", "cuda"),
        ("utils.torch_utils", "cuda"),
        ("platforms.rocm", "rocm"),
    ):
        if cached := getattr(sys.modules.get(f"vllm.{module}"), f"_{maker}_device_count_stateless", None):
            cached.cache_clear()


@contextlib.contextmanager
def _recording_variables() -> Iterator[set[str]]:
    kind: Any = type(os.environ)
    read: set[str] = set()
    look_up = kind.__getitem__

    def recording(environment: object, name: Any) -> Any:
        if isinstance(name, str):
            read.add(name)
        return look_up(environment, name)

    kind.__getitem__ = recording
    try:
        yield read
    finally:
        kind.__getitem__ = look_up


def _receive(connection: socket.socket) -> Any:
    with connection.makefile("rb") as stream:
        return json.loads(stream.readline())


def _send(connection: socket.socket, message: object) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")
