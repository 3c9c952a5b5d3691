"""What the real readers of a launch file make of it: bash, Compose, and Docker's client."""

import contextlib
import http.server
import json
import shutil
import socketserver
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

_DUMP = r"""
__before=" $(compgen -v) "; __before=${__before//$'\n'/ }
set -r
. input.env >&2
__status=$?
set +aeu
printf '%s\0' "$__status"
for __name in $(compgen -v); do
  [[ $__name == __* || $__name == BASH* || $__name == PIPESTATUS ]] && continue
  [[ $__before == *" $__name "* && " $* " != *" $__name "* ]] ||
    printf '%s\0' "$__name" "${!__name}" "${!__name@a}"
done
"""


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@contextlib.contextmanager
def _folder_with(text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input.env").write_bytes(text.encode())
        yield Path(folder)


def source_in_bash(text, environment=None):
    """The status, the variables and the exported names. The shell is restricted, and has few programs."""
    environment = environment or {}
    with _folder_with(text) as folder:
        for program in "grep", "head":
            (folder / program).symlink_to(tool(program))
        done = subprocess.run(
            [tool("bash"), "--norc", "-c", _DUMP, "bash", *environment],
            env={**environment, "PATH": str(folder)},
            cwd=folder,
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=30,
        )
    if not done.stdout:
        return done.returncode or 1, {}, set()
    status, *fields = done.stdout.decode().split("\0")[:-1]
    names = fields[::3]
    exported = {name for name, attributes in zip(names, fields[2::3], strict=True) if "x" in attributes}
    return int(status), dict(zip(names, fields[1::3], strict=True)), exported


def compose_config(folder, file, environment=None):
    """The project as Compose understands it, or None where it refuses. No daemon is involved."""
    done = subprocess.run(
        [tool("docker-compose"), "-p", "test", "--profile", "*", "-f", file, "config", "--format", "json"],
        env={"DOCKER_HOST": f"unix://{folder}/none", "DOCKER_CONFIG": str(folder), **(environment or {})},
        cwd=folder,
        capture_output=True,
        timeout=60,
    )
    return None if done.returncode else json.loads(done.stdout)


def read_with_compose(text, environment=None):
    with _folder_with(text) as folder:
        (folder / "compose.yaml").write_text("services: {one: {image: none, env_file: [input.env]}}")
        project = compose_config(folder, "compose.yaml", environment)
    if project is None:
        return None
    # `config` prints a Compose file, in which a $ is doubled.
    found = project["services"]["one"].get("environment", {})
    return {name: value.replace("$$", "$") for name, value in found.items() if value is not None}


class _Daemon(http.server.BaseHTTPRequestHandler):
    """Takes one `create` request down, and creates nothing."""

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Api-Version", "1.47")
        self.end_headers()

    do_GET = do_HEAD

    def do_POST(self):
        self.server.created = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(201)
        self.end_headers()
        self.wfile.write(b'{"Id": "0"}')

    def log_message(self, *_):
        pass


def read_with_docker(text, environment=None):
    docker = tool("docker")
    with _folder_with(text) as folder, socketserver.UnixStreamServer(f"{folder}/socket", _Daemon) as daemon:
        threading.Thread(target=daemon.serve_forever, args=(0.01,)).start()
        try:
            done = subprocess.run(
                [docker, "--host", f"unix://{folder}/socket", "create", "--env-file", "input.env", "none"],
                env={"DOCKER_CONFIG": str(folder), **(environment or {})},
                cwd=folder,
                capture_output=True,
                timeout=60,
            )
        finally:
            daemon.shutdown()
    return None if done.returncode else dict(entry.split("=", 1) for entry in daemon.created["Env"] or ())
