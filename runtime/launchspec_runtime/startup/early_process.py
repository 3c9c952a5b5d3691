"""An early engine or worker: it imports, waits for its work, then runs as if vLLM spawned it."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import resource
import select
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import spawn
from typing import Any, NamedTuple, NoReturn

from launchspec_runtime.shortcuts import Shortcut
from launchspec_runtime.startup import early_tokenizer

WAIT_SECONDS = 600
_MAX_DESCRIPTORS = 253  # Linux's limit for one message
# C libraries read these variables as they load, which _reads_of_variables cannot see.
_READ_ON_LOAD = ("CUDA_", "HIP_", "ROCR_", "PYTORCH_", "TORCH_", "MKL_", "OMP_", "LD_PRELOAD", "PYTHON")
_THREADS = "OMP_NUM_THREADS"

_descriptors: list[int] = []


class Plan(NamedTuple):
    """What an early process does until it gets its work."""

    role: str  # "engine" or "worker"
    first: Sequence[str]  # the modules to import before vLLM's plugins load
    modules: Sequence[str]
    after_cuda: Sequence[str]
    variables: Mapping[str, str]  # that its parent is expected to set
    children: Sequence[Any] = ()  # their plans
    tokenizer: str | None = None  # the folder of one to load


class PassedDescriptor(NamedTuple):
    """A file descriptor in the pickled work, as an index into those received over the socket."""

    number: int

    def detach(self) -> int:
        return _descriptors[self.number]


def wait(channel: socket.socket, plan: Plan) -> NoReturn:
    """Import, then wait for the parent's work. Restart if the imports failed or saw outdated variables."""
    try:
        with ThreadPoolExecutor(1) as listener:
            message = listener.submit(_receive, channel)
            os.environ.update({**plan.variables, **os.environ})
            before = dict(os.environ)
            with _reads_of_variables() as read:
                failure = _import(plan)
            descriptors, inherited = message.result()
    except KeyboardInterrupt:
        os._exit(130)

    resource.setrlimit(resource.RLIMIT_NOFILE, inherited["files"])
    os.sched_setaffinity(0, inherited["cores"])
    server_env = inherited["variables"]
    if reason := failure or _stale_variables(before, dict(os.environ), server_env, read):
        print(f"launchspec: the {plan.role} repeats its imports, since {reason}", file=sys.stderr, flush=True)
        flags = sys.orig_argv[: sys.orig_argv.index("-c") + 1]
        code = f"from {__name__} import run; run({descriptors})"
        os.execve(sys.executable, [*flags, code], server_env)
    set_by_imports = {name: value for name, value in os.environ.items() if before.get(name) != value}
    for name in os.environ.keys() - server_env.keys():
        del os.environ[name]
    os.environ.update(set_by_imports | server_env)
    if _THREADS in server_env and server_env[_THREADS] != before.get(_THREADS):
        sys.modules["torch"].set_num_threads(int(server_env[_THREADS]))
    (Shortcut.EARLY_IMPORTS if plan.role == "engine" else Shortcut.EARLY_WORKERS).note_taken()
    run(descriptors)


def run(descriptors: Sequence[int]) -> NoReturn:
    work, _, tracker, *_descriptors[:] = descriptors
    sys.argv[1:] = ["--multiprocessing-fork"]
    spawn.spawn_main(work, tracker_fd=tracker)
    raise SystemExit


def _receive(channel: socket.socket) -> tuple[list[int], dict[str, Any]]:
    """Return the parent's descriptors and settings. Exit if the parent is gone or has no work."""
    with channel, channel.makefile("rb") as rest:
        if not select.select([channel], [], [], WAIT_SECONDS)[0]:
            # This makes any later handover fail, so the parent spawns a process as usual.
            channel.shutdown(socket.SHUT_RD)
        descriptors = socket.recv_fds(channel, 1, _MAX_DESCRIPTORS)[1]
        try:
            return descriptors, json.load(rest)
        except ValueError:
            os._exit(0)


def _import(plan: Plan) -> str:
    """Import the plan's modules. Return the reason for a failure, or "" on success."""
    # Imports make a million objects that all stay alive, so collections would find nothing.
    if pauses := Shortcut.FEWER_COLLECTIONS.is_on:
        gc.disable()
    try:
        _import_if_present(plan.first)
        if plan.modules or plan.after_cuda or plan.tokenizer:
            importlib.import_module("vllm.plugins").load_general_plugins()
        _import_if_present(plan.modules)
        if plan.after_cuda:
            # Without CUDA, vLLM's FLA kernels assume a small GPU and offer other configs.
            importlib.import_module("torch.cuda").init()
            _import_if_present(plan.after_cuda)
            if _holds_first_of_several_gpus():
                return "they took memory on the first GPU, which may be another worker's"
        # Hash Triton's library here, or warmup's first cache lookup would wait for it.
        triton_key = getattr(sys.modules.get("triton.runtime.cache"), "triton_key", None)
        if triton_key and not plan.children:
            triton_key()
        if plan.tokenizer:
            early_tokenizer.load_from(plan.tokenizer)
    except Exception as error:
        return f"they failed when done early ({type(error).__name__}: {error})"
    finally:
        if pauses:
            gc.freeze()
            gc.enable()
    return ""


def _holds_first_of_several_gpus() -> bool:
    torch = sys.modules["torch"]
    return bool(torch.cuda.device_count() > 1 and torch._C._cuda_hasPrimaryContext(0))


def _import_if_present(names: Sequence[str]) -> None:
    for name in names:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(name)


@contextlib.contextmanager
def _reads_of_variables() -> Iterator[set[str]]:
    names: set[str] = set()
    environ = type(os.environ)
    original = environ.__getitem__

    def getitem(self: Any, name: str) -> Any:
        names.add(name)
        return original(self, name)

    environ.__getitem__ = getitem  # type: ignore[method-assign]
    try:
        yield names
    finally:
        environ.__getitem__ = original  # type: ignore[method-assign]


def _stale_variables(
    before: Mapping[str, str], after: Mapping[str, str], server_env: Mapping[str, str], read: set[str]
) -> str:
    """Describe the variables that the imports read and the server has changed since, or return ""."""
    names = sorted(
        name
        for name in before.keys() | server_env.keys()
        if server_env.get(name) not in (before.get(name), after.get(name))
        and (name in read or name.startswith(_READ_ON_LOAD))
        # `wait` applies the thread count as vLLM does after a fork. OpenCV extends the path on import.
        and name not in (_THREADS, "LD_LIBRARY_PATH")
    )
    return f"the server has changed {', '.join(names)}" if names else ""
