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
from typing import IO, Any, NamedTuple

import launchspec_runtime
from launchspec.base.late_text import Parts, text_by_default
from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.launch.evaluate import evaluate
from launchspec.pipeline.resolve.launch.model import ROOT, Launch, Value
from launchspec.pipeline.resolve.launch.runtime_settings import TABLE_VARIABLES
from launchspec_runtime import cache_layout as layout

# Where and to whom it listens, and the guard that would stop it at the first late compile. None of these
# reaches a kernel or a cache key.
_LEFT_OUT = ("host", "port", "uds", "api-key", "ssl-", "enable-ssl-", "root-path", "jit-monitor-mode")
_STOP_SECONDS = 20
_LAST_WORDS_SECONDS = 5
_STEPS = {
    "Initializing a V1 LLM engine": "the engine has started",
    "Model loading took": "the model is loaded",
    "torch.compile took": "torch.compile is done",
    "Graph capturing finished": "the CUDA graphs are captured",
}
_PREFIX = re.compile(r"(\x1b\[[\d;]*m|\(\w+ pid=\d+\) ?|[A-Z]+ \d\d-\d\d [\d:]+ \[[^\]]*\] ?)*").match
_RAISED = re.compile(r"[\w.]*(Error|Exception)\b|.*: error: ").match
# What vLLM raises on its way out, after the cause.
_AFTERMATH = re.compile(
    r"initialization failed|EngineDeadError|See (root cause|stack trace)|CancelledError|^Exception ignored"
).search


class Process(NamedTuple):
    arguments: list[str]  # after `vllm serve`
    env: dict[str, str]


def process_of(launch: Launch, given: Mapping[str, str], root: Path, cache: Path) -> Process:
    """`given` holds switches and start-time variables. `cache` takes the place of every cache folder."""
    switches = {name: text for name, text in given.items() if name in launch.switches}
    variables = {**os.environ, **given, ROOT: str(root)}
    values = evaluate(launch, switches, variables)
    serve = [value for key, value in values.serve.items() if not key.startswith(_LEFT_OUT)]
    env = {name: text for name, text in variables.items() if name not in TABLE_VARIABLES}
    env |= {name: _text(value.parts, value) for name, value in values.env.items()}
    env |= {layout.VARIABLE: str(cache)} | {name: f"{cache}/{part}" for name, part in layout.PARTS.items()}
    for name in layout.START_VARIABLE, "LAUNCHSPEC_STRICT":
        env.pop(name, None)
    if launch.cache and launch.cache.bytecode:
        env["PYTHONPYCACHEPREFIX"] = f"{cache}/{layout.BYTECODE}"
    site = Path(launchspec_runtime.__file__).parent / "_site"
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), env.get("PYTHONPATH")]))
    env["PYTHONUNBUFFERED"] = "1"
    return Process([_text(word, value) for value in serve for word in value.words], env)


def _text(parts: Parts, value: Value) -> str:
    for part in parts:
        if not isinstance(part, str) and part.default is None:
            message, hint = f"{part.name} is not set, and this value reads it", f"add --set {part.name}=VALUE"
            raise Rule.USAGE.error(message, value.at, hint=hint)
    return text_by_default(parts)


class RefusedError(Exception):
    """The server answered a request with an error, and lives."""


class Server:
    def __init__(
        self,
        process: subprocess.Popen[str],
        port: int,
        key: str,
        log: Path,
        timeout: float,
        progress: Callable[[str], None],
    ) -> None:
        self._process, self._port, self._log, self._timeout = process, port, log, timeout
        self._reader = threading.Thread(
            target=_follow, args=(process.stdout, log.open("w"), progress), daemon=True
        )
        self._reader.start()
        self._headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {key}"} if key else {}
        )
        self.seconds = 0.0  # from the start of its process until it was healthy

    def ask(self, path: str, body: object = None) -> Any:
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
        """The error for a server that has failed. One that is going down gets a moment to say why."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_LAST_WORDS_SECONDS)
            self.stop()
        cause = reason(self._log.read_text(errors="replace"))
        whole = f"the whole log is in {self._log}"
        return Rule.WORKLOAD_FAILED.error(f"{what}: {cause}", hint=f"{hint}; {whole}" if hint else whole)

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
    command: Sequence[str], env: Mapping[str, str], log: Path, timeout: float, progress: Callable[[str], None]
) -> Iterator[Server]:
    """The server, once it is healthy. `command` gets its address added. Leaving ends all its processes."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    began = time.monotonic()
    try:
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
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
        raise Rule.WORKLOAD_FAILED.error(f"cannot run {command[0]}: {error.strerror}", hint=hint) from None
    server = Server(process, port, env.get("VLLM_API_KEY", ""), log, timeout, progress)
    try:
        while not server.is_healthy():
            if process.poll() is not None:
                raise server.failure("vLLM did not start")
            if time.monotonic() > began + timeout:
                raise server.failure(f"vLLM was not healthy after {timeout:g} s", "raise --timeout")
            time.sleep(0.1)
        server.seconds = time.monotonic() - began
        yield server
    finally:
        server.stop()


def _follow(output: IO[str], log: IO[str], progress: Callable[[str], None]) -> None:
    with output, log:
        for line in output:
            print(line, end="", file=log, flush=True)
            for sign, step in _STEPS.items():
                if sign in line:
                    progress(step)
            if "launchspec: " in line:
                progress(line.partition("launchspec: ")[2].strip())


def reason(log: str) -> str:
    """Why vLLM stopped: the last error that is more than an echo of another, or else its last line."""
    lines = [line[prefix.end() :].rstrip() for line in log.splitlines() if (prefix := _PREFIX(line))]
    for number in reversed(range(len(lines))):
        if _RAISED(lines[number]) and not _AFTERMATH(lines[number]):
            # Pydantic gives the cause on the lines that follow.
            more = lines[number + 1 : number + 3] if "validation error" in lines[number] else []
            return " ".join(line.strip() for line in (lines[number], *more)).partition(" [type=")[0]
    return next(filter(None, reversed(lines)), "it printed nothing")
