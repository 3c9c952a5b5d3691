"""A real Kubernetes API server on loopback, with no nodes. It starts on first use, in about five seconds."""

import atexit
import functools
import json
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from envfile_readers import tool
from launch_consumers import Stopped, run


def apply(file):
    """The file's objects as the server would store them. Unknown fields and warnings are errors."""
    answer = json.loads(kubectl("apply", "--dry-run=server", "--validate=strict", "-o", "json", "-f", file))
    return answer.get("items", [answer])


def define(file):
    """Give the server a custom resource, and wait until it serves it."""
    name = kubectl("apply", "--server-side", "-o", "jsonpath={.metadata.name}", "-f", file).decode()
    deadline = time.monotonic() + 60
    while name.encode() not in kubectl("api-resources", "-o", "name") and time.monotonic() < deadline:
        time.sleep(0.3)


def kubectl(*arguments):
    return run([*_client(), "--warnings-as-errors", *arguments]).stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@functools.cache
def _client():
    etcd, server, client, openssl = map(tool, ("etcd", "kube-apiserver", "kubectl", "openssl"))
    scratch = tempfile.TemporaryDirectory()
    atexit.register(scratch.cleanup)
    folder = Path(scratch.name)
    run([openssl, "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", folder / "key"])
    (folder / "tokens").write_text("test,test,1,system:masters\n")
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    commands = [
        [
            etcd,
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ],
        [
            server,
            f"--etcd-servers={store}",
            f"--cert-dir={folder}",
            f"--secure-port={port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--allow-privileged",
            "--feature-gates=ImageVolume=true",
            f"--token-auth-file={folder}/tokens",
            f"--service-account-key-file={folder}/key",
            f"--service-account-signing-key-file={folder}/key",
            "--service-account-issuer=test",
        ],
    ]
    with open(folder / "log", "wb") as log:
        children = [subprocess.Popen(command, stdout=log, stderr=log, env={}) for command in commands]
    for child in children:
        atexit.register(child.wait)
        atexit.register(child.kill)
    argv = [client, f"--server=https://127.0.0.1:{port}", "--token=test", f"--cache-dir={folder}/cache"]
    argv.append(f"--certificate-authority={folder}/apiserver.crt")
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline and all(child.poll() is None for child in children):
        try:
            run([*argv, "get", "--raw", "/readyz"])
            run([*argv, "get", "namespace", "default"])
            return argv
        except Stopped:
            time.sleep(0.5)
    raise RuntimeError(f"the API server did not start:\n{(folder / 'log').read_text()[-3000:]}")
