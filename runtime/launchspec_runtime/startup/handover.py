"""Start the processes of engines and workers with the server's, and hand them their work when vLLM spawns.

vLLM's server imports, then its engine, then the engine's workers, and all import much the same. Early
processes do that in parallel. A fork server would not work: vLLM waits for each as its parent's own child.
"""

from __future__ import annotations

import collections
import contextlib
import io
import json
import os
import resource
import socket
import sys
import threading
from collections.abc import Mapping, Sequence
from multiprocessing import context, popen_fork, reduction, resource_tracker, spawn, util
from typing import Any, NoReturn

from launchspec_runtime.import_hooks import wrap_when_imported
from launchspec_runtime.shortcuts import Shortcut
from launchspec_runtime.startup import early_process, early_tokenizer, ranks
from launchspec_runtime.startup.arguments import Arguments
from launchspec_runtime.startup.early_process import Plan

_METHOD = "VLLM_WORKER_MULTIPROC_METHOD"
_CORE = "vllm.v1.engine.core"
_EXECUTOR = "vllm.v1.executor.multiproc_executor"
# Once one of these is called, the caller has spawned all its children.
_AFTER_SPAWNING = {
    "vllm.v1.engine.utils": "wait_for_engine_startup",
    _CORE: "EngineCore._initialize_kv_caches",
}


def start_for_server(given: Arguments, recordings: Sequence[Mapping[str, Any]]) -> None:
    # CUDA's compatibility libraries are found through a variable that vLLM sets later, and only exec reads.
    uses_compatibility = os.environ.get("VLLM_ENABLE_CUDA_COMPATIBILITY", "").strip().lower() in ("1", "true")
    # With --numa-bind, vLLM spawns through a wrapper.
    if uses_compatibility or "numa-bind" in given or os.environ.get(_METHOD, "spawn") != "spawn":
        return
    engines, workers = ranks.expected_processes(given)
    variables = {_METHOD: "spawn"}
    variables |= {name: value for facts in recordings for name, value in facts.get("engine-env", {}).items()}
    modules = [name for facts in recordings for name in facts.get("engine-imports", ())]
    after_cuda = [name for facts in recordings for name in facts.get("engine-imports-after-cuda", ())]
    # The recorded imports are those of the process that holds the model.
    worker = Plan("worker", [_EXECUTOR], modules, after_cuda, variables)
    children = [worker] * workers if Shortcut.EARLY_WORKERS.is_on else []
    if not engines:
        start(children)
    elif workers or given.get("distributed-executor-backend") == "ray":
        start([Plan("engine", [_CORE, _EXECUTOR], [], [], variables, children)] * engines)
    else:
        tokenizer = early_tokenizer.plain_folder(given) if Shortcut.EARLY_TOKENIZER.is_on else None
        start([Plan("engine", [_CORE], modules, after_cuda, variables, tokenizer=tokenizer)] * engines)


def start(plans: Sequence[Plan]) -> None:
    """Start a child for each plan, all of one role, and give them the work of those that vLLM spawns."""
    if not plans:
        return
    role, owner, original = plans[0].role, os.getpid(), context.SpawnProcess._Popen
    # A queue, because vLLM spawns its workers from several threads.
    waiting = collections.deque(map(_spawn, plans))

    def popen(process: Any) -> Any:
        is_direct = os.fsdecode(spawn.get_executable()) == sys.executable
        if not (is_direct and os.getpid() == owner and ranks.role_of(process) == role):
            return original(process)
        try:
            pid, channel = waiting.popleft()
        except IndexError:
            return original(process)
        try:
            with channel:
                return _Handover(process, pid, channel)
        except ConnectionError:
            print(f"launchspec: the early {role} is gone, so it starts as usual", file=sys.stderr)
            return original(process)

    def dismiss_the_rest(function: Any, *args: Any, **kwargs: Any) -> Any:
        while waiting and os.getpid() == owner:
            pid, channel = waiting.popleft()
            channel.close()
            threading.Thread(target=os.waitpid, args=(pid, 0), daemon=True).start()
        return function(*args, **kwargs)

    context.SpawnProcess._Popen = staticmethod(popen)  # type: ignore[assignment,method-assign]
    for module, function in _AFTER_SPAWNING.items():
        wrap_when_imported(module, function, dismiss_the_rest)


def _spawn(plan: Plan) -> tuple[int, socket.socket]:
    ours, theirs = socket.socketpair()
    # Only `python -m` imports from the current folder. An early process passes on its own flags.
    is_module = sys.argv[:1] in (["-m"], ["-c"])
    flags = util._args_from_interpreter_flags() + ["-P"] * (not is_module)  # type: ignore[attr-defined]
    code = f"from {__name__} import be_early_process; be_early_process()"
    with theirs:
        command = [sys.executable, *flags, "-c", code, str(theirs.fileno()), json.dumps(plan)]
        return util.spawnv_passfds(os.fsencode(sys.executable), command, [theirs.fileno()]), ours


def be_early_process() -> NoReturn:
    plan = Plan(*json.loads(sys.argv[2]))
    with contextlib.suppress(OSError):
        start([Plan(*child) for child in plan.children])
    early_process.wait(socket.socket(fileno=int(sys.argv[1])), plan)


class _Handover(popen_fork.Popen):
    """A Popen for a child that already runs, so file descriptors are sent to it over a socket."""

    method = "spawn"
    DupFd = early_process.PassedDescriptor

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
