"""A real image registry on loopback: Debian's docker-registry, which speaks plain HTTP.

`shared()` is the address of an open one, which lasts for the run: give each test a repository of its own.
`running(login=True)` is one that answers only to USER and PASSWORD.
"""

import atexit
import contextlib
import functools
import http.client
import json
import subprocess
import tempfile
import time
from pathlib import Path

from envfile_readers import tool
from kube_cluster import free_port
from launch_consumers import run

USER, PASSWORD = "tester", "open-sesame"
_BCRYPT = "$2b$04$d2lhcGMEkTibDmTsFRBjHujICirTKWjbm.wR22OTTwjKufrNP5pga"  # of PASSWORD


@functools.cache
def shared():
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(running())


@contextlib.contextmanager
def running(login=False):
    """An empty registry's address, as `127.0.0.1:PORT`."""
    program = tool("docker-registry")
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": f"{folder}/store"}},
            "http": {"addr": address, "secret": "test"},
        }
        if login:
            (folder / "users").write_text(f"{USER}:{_BCRYPT}\n")
            config["auth"] = {"htpasswd": {"realm": "test", "path": f"{folder}/users"}}
        (folder / "config").write_text(json.dumps(config))
        with open(folder / "log", "wb") as log:
            child = subprocess.Popen([program, "serve", folder / "config"], stdout=log, stderr=log, env={})
        try:
            deadline = time.monotonic() + 60
            while not _answers(address):
                if child.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the registry did not start:\n{(folder / 'log').read_text()[-3000:]}")
                time.sleep(0.05)
            yield address
        finally:
            child.kill()
            child.wait()


def oras(*arguments, **options):
    """What oras prints. It runs with none of your logins or proxies, and raises Stopped where it fails."""
    with tempfile.TemporaryDirectory() as home:
        return run([tool("oras"), *arguments], {"HOME": home}, **options).stdout.decode().strip()


def push(reference, text, *options):
    """Put an image of one small layer at `HOST/REPOSITORY:TAG`, and give its digest."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "layer").write_text(text)
        Path(folder, "config").write_text("{}")
        config = "--config=config:application/vnd.oci.image.config.v1+json"
        answer = oras(
            "push", "--plain-http", "--format=json", config, *options, reference, "layer", cwd=folder
        )
    return json.loads(answer)["digest"]


def _answers(address):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=5)) as connection:
        try:
            connection.request("GET", "/v2/")
            return connection.getresponse().status in (200, 401)
        except OSError:
            return False
