"""Start a launch's vLLM server on loopback, send it requests and stop it."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import launchspec_runtime
from launchspec.base.late_text import Parts, text_by_default
from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.base.secrets import mask
from launchspec.pipeline.resolve.launch.evaluate import evaluate
from launchspec.pipeline.resolve.launch.model import ROOT, Launch, Value
from launchspec.pipeline.resolve.launch.runtime_settings import TABLE_VARIABLES
from launchspec.scan.logs import failure_reason
from launchspec_runtime import cache_layout as layout
from launchspec_runtime import lifeline

Progress = Callable[[str], None]

# Prefixes of the flags for the server's address and access, and for the guard that would stop it at the
# first late compile. None of them affects a kernel or a cache key.
_DROPPED_FLAGS = ("host", "port", "uds", "api-key", "ssl-", "enable-ssl-", "root-path", "jit-monitor-mode")
_STOP_SECONDS = 20
_EXIT_SECONDS = 5
_PROGRESS_BY_LOG_TEXT = {
    "Initializing a V1 LLM engine": "the engine has started",
    "Model loading took": "the model is loaded",
    "torch.compile took": "torch.compile is done",
    "Graph capturing finished": "the CUDA graphs are captured",
}


def server_command(
    launch: Launch, overrides: Mapping[str, str], root: Path, cache: Path
) -> tuple[list[str], dict[str, str]]:
    """Evaluate a launch for recording, with `root` as its output folder and all caches under `cache`.

    `overrides` has values for switches and for variables that are read at start. Return the arguments that
    follow `vllm serve`, and the environment.
    """
    switches = {name: text for name, text in overrides.items() if name in launch.switches}
    variables = {**os.environ, **overrides, ROOT: str(root)}
    values = evaluate(launch, switches, variables)
    serve = [value for key, value in values.serve.items() if not key.startswith(_DROPPED_FLAGS)]
    env = {name: text for name, text in variables.items() if name not in TABLE_VARIABLES}
    env |= {name: _with_defaults(value.parts, value) for name, value in values.env.items()}
    env |= {layout.VARIABLE: str(cache)} | {name: f"{cache}/{part}" for name, part in layout.PARTS.items()}
    for name in layout.START_VARIABLE, "LAUNCHSPEC_STRICT":
        env.pop(name, None)
    if launch.cache and launch.cache.bytecode:
        env["PYTHONPYCACHEPREFIX"] = f"{cache}/{layout.BYTECODE}"
    site = Path(launchspec_runtime.__file__).parent / "_site"
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), env.get("PYTHONPATH")]))
    env["PYTHONUNBUFFERED"] = "1"
    return [_with_defaults(word, value) for value in serve for word in value.words], env


def _with_defaults(parts: Parts, value: Value) -> str:
    """Fill in the defaults of unset variables. A variable that has no default is an error."""
    for part in parts:
        if not isinstance(part, str) and part.default is None:
            message, hint = f"{part.name} is not set, and this value reads it", f"add --set {part.name}=VALUE"
            raise Rule.USAGE.error(message, value.at, hint=hint)
    return text_by_default(parts)


class RefusedError(Exception):
    """The server answered a request with an error, and is still healthy."""


class OutOfMemoryError(SpecError):
    """The server has died under traffic, because the GPU ran out of memory."""

    reason = ""  # in vLLM's words


class Server:
    """A vLLM server process on a free loopback port. Its output is copied to the file `log`."""

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], log: Path, timeout: float, progress: Progress
    ) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._log, self._timeout, self._began = log, timeout, time.monotonic()
        try:
            self._process = lifeline.popen(
                [*command, "--host", "127.0.0.1", "--port", str(self._port)],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            hint = "record where vLLM is installed, such as in the launch's image, or name it with --command"
            raise Rule.WORKLOAD_FAILED.error(
                f"cannot run {command[0]}: {error.strerror}", hint=hint
            ) from None
        self._reader = threading.Thread(
            target=_copy_log, args=(self._process.stdout, log.open("w"), progress), daemon=True
        )
        self._reader.start()
        self._headers = {"Content-Type": "application/json"}
        if key := env.get("VLLM_API_KEY"):
            self._headers["Authorization"] = f"Bearer {key}"
        self.seconds = 0.0  # from the start of its process until it was healthy

    def wait_until_healthy(self) -> None:
        while not self.is_healthy():
            if self._process.poll() is not None:
                raise self.failure("vLLM did not start")
            if time.monotonic() > self._began + self._timeout:
                raise self.failure(f"vLLM was not healthy after {self._timeout:g} s", "raise --timeout")
            time.sleep(0.1)
        self.seconds = time.monotonic() - self._began

    def ask(self, path: str, body: object = None) -> Any:
        """GET the path, or POST `body` to it, and return the JSON answer."""
        try:
            status, content = self._send(path, body)
        except (OSError, http.client.HTTPException) as error:
            raise self.failure(f"vLLM stopped answering ({error})") from None
        if status == http.HTTPStatus.OK:
            return json.loads(content)
        if not self.is_healthy():
            raise self.failure("vLLM failed under traffic")
        raise RefusedError(" ".join(content.decode(errors="replace").split())[:200])

    def is_healthy(self) -> bool:
        with contextlib.suppress(OSError, http.client.HTTPException):
            return self._send("/health", None)[0] == http.HTTPStatus.OK
        return False

    def _send(self, path: str, body: object) -> tuple[int, bytes]:
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=self._timeout)
        with contextlib.closing(connection):
            method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, content, self._headers)
            response = connection.getresponse()
            return response.status, response.read()

    def failure(self, what: str, hint: str = "") -> SpecError:
        """Build the error for a failed server, after giving it a moment to log the cause and exit."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
            self.stop()
        cause = failure_reason(self._log.read_text(errors="replace"))
        whole = f"the whole log is in {self._log}"
        problem = Rule.WORKLOAD_FAILED.problem(f"{what}: {cause}", hint=f"{hint}; {whole}" if hint else whole)
        if not (self.seconds and re.search("out of memory|OutOfMemory|ALLOC_FAILED", cause)):
            return SpecError([problem])
        error = OutOfMemoryError([problem])
        error.reason = cause
        return error

    def stop(self) -> None:
        self._process.terminate()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._reader.join(_STOP_SECONDS)


@contextlib.contextmanager
def serving(
    command: Sequence[str], env: Mapping[str, str], log: Path, timeout: float, progress: Progress
) -> Iterator[Server]:
    """Start a server, yield it once it is healthy, and end all its processes after the block."""
    server = Server(command, env, log, timeout, progress)
    try:
        server.wait_until_healthy()
        yield server
    finally:
        server.stop()


def _copy_log(output: IO[str], log: IO[str], progress: Progress) -> None:
    with output, log:
        for line in output:
            print(mask(line), end="", file=log, flush=True)
            for text, step in _PROGRESS_BY_LOG_TEXT.items():
                if text in line:
                    progress(step)
            if "launchspec: " in line:
                progress(line.partition("launchspec: ")[2].strip())
