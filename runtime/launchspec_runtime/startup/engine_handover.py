"""Start the engine's process together with the server's, and hand it its work when vLLM spawns an engine.

vLLM spawns its engine only after its own imports, and the engine then repeats most of them. The early engine
does them in parallel instead. A fork server would not work: vLLM waits for the engine as its own child.
"""

from __future__ import annotations

import io
import json
import os
import resource
import socket
import sys
from collections.abc import Mapping, Sequence
from multiprocessing import context, popen_fork, reduction, resource_tracker, spawn, util
from typing import Any

from launchspec_runtime.startup import early_engine

_METHOD = "VLLM_WORKER_MULTIPROC_METHOD"


def start_early_engine(recordings: Sequence[Mapping[str, Any]]) -> None:
    # CUDA's compatibility libraries are found through a variable that vLLM sets later, and only exec reads.
    uses_compatibility = os.environ.get("VLLM_ENABLE_CUDA_COMPATIBILITY", "").strip().lower() in ("1", "true")
    if uses_compatibility or os.environ.get(_METHOD, "spawn") != "spawn":
        return
    plan = {
        "modules": [name for facts in recordings for name in facts.get("engine-imports", ())],
        "after_cuda": [name for facts in recordings for name in facts.get("engine-imports-after-cuda", ())],
        "variables": {_METHOD: "spawn"}
        | {name: value for facts in recordings for name, value in facts.get("engine-env", {}).items()},
    }
    ours, theirs = socket.socketpair()
    # Only `python -m` imports from the current folder.
    flags = util._args_from_interpreter_flags() + ["-P"] * (sys.argv[:1] != ["-m"])  # type: ignore[attr-defined]
    code = f"from {early_engine.__name__} import wait; wait()"
    with theirs:
        command = [sys.executable, *flags, "-c", code, str(theirs.fileno()), json.dumps(plan)]
        pid = util.spawnv_passfds(os.fsencode(sys.executable), command, [theirs.fileno()])
    waiting, owner, original = [ours], os.getpid(), context.SpawnProcess._Popen

    def popen(process: Any) -> Any:
        if waiting and os.getpid() == owner and process.name.startswith("EngineCore"):
            with waiting.pop() as channel:
                # With --numa-bind, vLLM spawns through a wrapper.
                if os.fsdecode(spawn.get_executable()) == sys.executable:
                    try:
                        return _Handover(process, pid, channel)
                    except ConnectionError:
                        print("launchspec: the early engine is gone, so it starts as usual", file=sys.stderr)
        return original(process)

    context.SpawnProcess._Popen = staticmethod(popen)  # type: ignore[assignment,method-assign]


class _Handover(popen_fork.Popen):
    """A Popen for a child that already runs, so file descriptors are sent to it over a socket."""

    method = "spawn"
    DupFd = early_engine.PassedDescriptor

    def __init__(self, process: Any, pid: int, channel: socket.socket) -> None:
        self.pid, self._channel = pid, channel
        self._passed: list[int] = []
        super().__init__(process)

    def duplicate_for_child(self, fd: int) -> int:
        self._passed.append(fd)
        return len(self._passed) - 1

    def _launch(self, process: Any) -> None:
        work = io.BytesIO()
        context.set_spawning_popen(self)  # type: ignore[arg-type]
        try:
            for part in spawn.get_preparation_data(process.name), process:
                reduction.dump(part, work)
        finally:
            context.set_spawning_popen(None)
        inherited = {
            "variables": dict(os.environ),
            "files": resource.getrlimit(resource.RLIMIT_NOFILE),
            "cores": sorted(os.sched_getaffinity(0)),
        }
        # Each side learns that the other has exited when its pipe closes.
        (self.sentinel, alive), (theirs, ours) = os.pipe(), os.pipe()
        self.finalizer = util.Finalize(self, _close, (self.sentinel, ours))
        try:
            descriptors: list[Any] = [theirs, alive, resource_tracker.getfd(), *self._passed]
            socket.send_fds(self._channel, [b"!"], descriptors)
            self._channel.sendall(json.dumps(inherited).encode())
            self._channel.shutdown(socket.SHUT_WR)
        finally:
            _close(theirs, alive)
        with open(ours, "wb", closefd=False) as pipe:
            pipe.write(work.getbuffer())


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
