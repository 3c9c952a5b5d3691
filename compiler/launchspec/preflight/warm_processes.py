"""The processes that have vLLM imported, each of which forks the dry starts that it suits."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from launchspec.preflight.outcome import UnknownError

Job = Mapping[str, Any]  # as dry/main.py reads it

_IMPORT_SECONDS = 300
# The package is loaded under a name of its own, since that Python need not have launchspec.
_BOOT = """
import importlib.util, sys
folder, descriptor = sys.argv[1:]
spec = importlib.util.spec_from_file_location("launchspec_dry", folder + "/__init__.py")
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module("launchspec_dry.main").main(descriptor)
"""
_SETTINGS = {
    **dict.fromkeys(("HF_HUB_OFFLINE", "VLLM_NO_USAGE_STATS", "TORCHDYNAMO_DISABLE", "NO_COLOR"), "1"),
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONUNBUFFERED", "PYTHONUTF8"), "1"),
    "TOKENIZERS_PARALLELISM": "false",
    "VLLM_HOST_IP": "127.0.0.1",
    "PATH": os.defpath,
}
_SCRATCH = (
    *("TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "HF_HOME", "VLLM_CACHE_ROOT", "VLLM_CONFIG_ROOT"),
    *("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"),
)
# What a Python of the user's may need to find its packages.
_INHERITED = "HOME", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH"


class _Parent:
    def __init__(self, python: str, first: Job, variables: Mapping[str, str], scratch: Path) -> None:
        self.python = python
        self._first = first
        self._read: dict[str, Any] = {}
        self._control, theirs = socket.socketpair()
        command = [python, "-c", _BOOT, str(Path(__file__).with_name("dry")), str(theirs.fileno())]
        with theirs, open(first["log"], "wb") as log:
            self._process = subprocess.Popen(
                command,
                cwd=scratch,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def wait_for_import(self) -> None:
        try:
            self._read = _exchange(self._control, self._first, max(_IMPORT_SECONDS, self._first["seconds"]))
        except UnknownError as error:
            self._read = {"failure": error.reason}

    def suits(self, job: Job) -> bool:
        """Whether the import would have gone the same way for this job."""
        if not self._read:
            return False
        if "failure" in self._read:
            return bool(job["env"] == self._first["env"] and job["card"] == self._first["card"])
        facts = ((kind, name) for kind in ("card", "env") for name in self._read[kind])
        return all(job[kind].get(name) == self._first[kind].get(name) for kind, name in facts)

    def fork(self) -> socket.socket:
        if "failure" in self._read:
            raise UnknownError(f"vLLM could not be imported: {self._read['failure']}")
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(OSError):  # if it has died, the exchange reports that
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        return ours

    def retire(self) -> None:
        """Let it exit. The starts that it has forked run on."""
        self._control.close()

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.retire()


def _exchange(connection: socket.socket, job: Job, seconds: float) -> dict[str, Any]:
    began = time.monotonic()
    connection.settimeout(seconds + 5)  # the child's own alarm comes first
    with contextlib.suppress(OSError, ValueError):
        connection.sendall(json.dumps(job).encode() + b"\n")
        with connection.makefile("rb") as stream:
            return dict(json.loads(stream.readline()))
    if time.monotonic() - began >= seconds:
        raise UnknownError(f"it took longer than {seconds:g} s", "allow more with --timeout")
    raise UnknownError("its process crashed")


class Parents:
    """Starts parents as jobs need them. Each takes 0.6 GB, so only the newest `limit` are kept."""

    def __init__(self, scratch: Path, limit: int, own_python: bool) -> None:
        self._scratch = scratch
        self._limit = limit
        inherited = _INHERITED if own_python else ("HOME",)
        self._variables = {name: os.environ[name] for name in inherited if name in os.environ}
        self._variables |= _SETTINGS | dict.fromkeys(_SCRATCH, str(scratch))
        self._started: list[_Parent] = []
        self._kept: list[_Parent] = []
        self._closed = False
        self._lock = threading.Lock()
        self._importing: dict[object, threading.Lock] = defaultdict(threading.Lock)

    def run(self, python: str, job: Job) -> dict[str, Any]:
        """The answer of a dry start. A crash or a time-out is an UnknownError."""
        # Jobs that probably suit one parent wait for it, in place of starting one each.
        with self._importing[python, job["card"]["capability"]]:
            connection = self._fork(python, job) or self._fork_from_new(python, job)
        with connection:
            return _exchange(connection, job, job["seconds"])

    def _fork(self, python: str, job: Job) -> socket.socket | None:
        with self._lock:
            return next((p.fork() for p in self._kept if p.python == python and p.suits(job)), None)

    def _fork_from_new(self, python: str, job: Job) -> socket.socket:
        with self._lock:
            if self._closed:
                raise UnknownError("the run was interrupted")
            parent = _Parent(python, job, self._variables, self._scratch)
            self._started.append(parent)
        parent.wait_for_import()
        with self._lock:
            self._kept.append(parent)
            if len(self._kept) > self._limit:
                self._kept.pop(0).retire()
            return parent.fork()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for parent in self._started:
                parent.kill()
