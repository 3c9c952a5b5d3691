"""The engine's process before vLLM asks for it: it imports, waits, and then runs as a spawned one would."""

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

WAIT_SECONDS = 600
_MAX_DESCRIPTORS = 253  # Linux's limit for one message
# Libraries read these in C as they load, where no read can be seen.
_READ_ON_LOAD = ("CUDA_", "HIP_", "ROCR_", "PYTORCH_", "TORCH_", "MKL_", "OMP_", "LD_PRELOAD", "PYTHON")
_THREADS = "OMP_NUM_THREADS"

_passed: list[int] = []


class Passed(NamedTuple):
    """A descriptor in the pickled work."""

    number: int

    def detach(self) -> int:
        return _passed[self.number]


def wait() -> NoReturn:
    channel, plan = socket.socket(fileno=int(sys.argv[1])), json.loads(sys.argv[2])
    try:
        with ThreadPoolExecutor(1) as listener:
            message = listener.submit(_receive, channel)
            os.environ.update(plan["variables"] | dict(os.environ))
            before = dict(os.environ)
            with _reads_of_variables() as read:
                failure = _import(plan["modules"], plan["after_cuda"])
            descriptors, inherited = message.result()
    except KeyboardInterrupt:
        os._exit(130)

    resource.setrlimit(resource.RLIMIT_NOFILE, inherited["files"])
    os.sched_setaffinity(0, inherited["cores"])
    given = inherited["variables"]
    if reason := failure or _stale(before, dict(os.environ), given, read):
        print(f"launchspec: the engine repeats its imports, since {reason}", file=sys.stderr, flush=True)
        flags = sys.orig_argv[: sys.orig_argv.index("-c") + 1]
        code = f"from {__name__} import run; run({descriptors})"
        os.execve(sys.executable, [*flags, code], given)
    own = {name: value for name, value in os.environ.items() if before.get(name) != value}
    for name in os.environ.keys() - given.keys():
        del os.environ[name]
    os.environ.update(own | given)
    if _THREADS in given and given[_THREADS] != before.get(_THREADS):
        sys.modules["torch"].set_num_threads(int(given[_THREADS]))
    run(descriptors)


def run(descriptors: Sequence[int]) -> NoReturn:
    work, _, tracker, *_passed[:] = descriptors
    sys.argv[1:] = ["--multiprocessing-fork"]
    spawn.spawn_main(work, tracker_fd=tracker)
    raise SystemExit


def _receive(channel: socket.socket) -> tuple[list[int], dict[str, Any]]:
    """Ends the process where the server has gone, or has no use for it."""
    with channel, channel.makefile("rb") as rest:
        if not select.select([channel], [], [], WAIT_SECONDS)[0]:
            # From now on the server's sending fails, and it spawns as usual.
            channel.shutdown(socket.SHUT_RD)
        descriptors = socket.recv_fds(channel, 1, _MAX_DESCRIPTORS)[1]
        try:
            return descriptors, json.load(rest)
        except ValueError:
            os._exit(0)


def _import(recorded: Sequence[str], after_cuda: Sequence[str]) -> str:
    """Imports what the engine would, and returns why that failed, or ""."""
    # Imports make a million objects that all stay alive, so collections would find nothing.
    if pauses := Shortcut.FEWER_COLLECTIONS.is_on:
        gc.disable()
    try:
        importlib.import_module("vllm.v1.engine.core")
        if recorded or after_cuda:
            importlib.import_module("vllm.plugins").load_general_plugins()
        _import_those_present(recorded)
        if after_cuda:
            # Without CUDA, vLLM's FLA kernels take the card for a small one and offer other configs.
            importlib.import_module("torch.cuda").init()
            _import_those_present(after_cuda)
        # Warmup's first look at Triton's cache would wait for this hash of its library.
        if triton_key := getattr(sys.modules.get("triton.runtime.cache"), "triton_key", None):
            triton_key()
    except Exception as error:
        return f"they failed when done early ({type(error).__name__}: {error})"
    finally:
        if pauses:
            gc.freeze()
            gc.enable()
    return ""


def _import_those_present(names: Sequence[str]) -> None:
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


def _stale(
    before: Mapping[str, str], after: Mapping[str, str], given: Mapping[str, str], read: set[str]
) -> str:
    """Names the variables for which the imports saw another value than a spawned engine would have."""
    names = sorted(
        name
        for name in before.keys() | given.keys()
        if given.get(name) not in (before.get(name), after.get(name))
        and (name in read or name.startswith(_READ_ON_LOAD))
        # vLLM sets the threads for a forked engine as is done here. OpenCV adds itself to the path on import.
        and name not in (_THREADS, "LD_LIBRARY_PATH")
    )
    return f"the server has changed {', '.join(names)}" if names else ""
