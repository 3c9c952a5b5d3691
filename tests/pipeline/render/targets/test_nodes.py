"""Nodes restart together. The watch on the head runs in real bash, and a listener is the head."""

import contextlib
import os
import signal
import socket
import subprocess
import time

import pytest
import yaml

import kube_cluster
import launch_consumers as start
from launch_samples import expand, spec

pytestmark = pytest.mark.services

SUFFIXES = {
    "compose": "compose.yaml",
    "kubernetes": "kubernetes.yaml",
    "systemd": "service",
    "docker-run": "docker.sh",
}


def files(project, target, serve, head=None, nodes=("w",)):
    layers = {"head": head or {}} | {name: {} for name in nodes}
    container = {} if target == "systemd" else {"image": "none", "gpus": 2, "ipc": "host"}
    options = {"command": ["docker", "create"]} if target == "docker-run" else {}
    project.generate(
        spec(serve={"model": "m"} | serve, container=container, nodes=layers, targets={target: options})
    )
    return [project.root / f"generated/launch/a.{name}.{SUFFIXES[target]}" for name in layers]


def port_of(listener):
    return listener.getsockname()[1]


def held_port():
    """A port of this test's own on which nothing listens yet."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


class Node:
    """A node's commands, with a `vllm` that only waits, and a `sleep` that this test ends."""

    def __init__(self, folder, target, file):
        self._ticks = folder / "ticks"
        os.mkfifo(self._ticks)
        for name, body in ("vllm", "exec /bin/sleep 100"), ("sleep", f'read -r _ <"{self._ticks}"'):
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)
        env = {"PATH": f"{folder}:{os.defpath}", "HEAD": "127.0.0.1"}
        if target != "systemd":
            created = (
                start.compose(file, env)
                if target == "compose"
                else start.docker_run(file, {"HEAD": env["HEAD"]})
            )
            self.process = subprocess.Popen(created.argv, env=env, process_group=0)
        else:
            self.process = subprocess.Popen([folder / "vllm"], env=env, process_group=0)
            (argv,) = start.unit_commands(start.unit_dump(file), "ExecStartPost", env)
            env["MAINPID"] = str(self.process.pid)
            subprocess.run(argv, env=env, check=True, process_group=self.process.pid)

    def look(self, times):
        """Let the watch look for the head so many times, and say whether vLLM still runs."""
        for _ in range(times):
            self._await_sleep()
            os.write(self._sleeper, b"\n")
            os.close(self._sleeper)
            del self._sleeper
            time.sleep(0.05)
        self._await_sleep()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(0.2)
        return self.process.poll() is None

    def _await_sleep(self):
        if not hasattr(self, "_sleeper"):
            self._sleeper = os.open(self._ticks, os.O_WRONLY)

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@pytest.mark.parametrize("target", ["compose", "systemd", "docker-run"])
@pytest.mark.parametrize(
    ("serve", "opened"),
    [
        ({"tp": 4, "master-addr": expand("${HEAD}")}, "port"),
        ({"tp": 4, "master-addr": expand("${HEAD}")}, "master-port"),
        ({"dp": 4, "data-parallel-size-local": 2, "data-parallel-address": "127.0.0.1"}, "port"),
    ],
    ids=["serving", "still starting", "replicas"],
)
def test_a_node_waits_for_its_head_and_stops_once_that_is_gone(project, target, serve, opened):
    with held_port() as api, held_port() as rendezvous:
        ports = {"port": api, "master-port": rendezvous}
        _, file = files(project, target, serve | {flag: port_of(held) for flag, held in ports.items()})
        with contextlib.closing(Node(project.root, target, file)) as node:
            assert node.look(6)
            ports[opened].listen(50)
            assert node.look(6)
            ports[opened].shutdown(socket.SHUT_RDWR)
            assert node.look(2)
            assert not node.look(2)
            assert node.process.returncode == -signal.SIGTERM


def container_of(file):
    return start.pod(kube_cluster.apply(file)).details["containers"][0]


def test_a_headless_pod_lives_as_long_as_its_head_answers(project):
    with held_port() as api:
        head, worker = files(project, "kubernetes", {"tp": 4, "port": port_of(api), "master-addr": "h"})
        peers = kube_cluster.apply(head)[-1]["metadata"]["name"]
        probes = [container_of(worker)[f"{name}Probe"] for name in ("startup", "readiness", "liveness")]
        (command,) = {tuple(probe["exec"]["command"]) for probe in probes}
        assert peers in command and probes[0]["failureThreshold"] == 180
        argv = ["127.0.0.1" if word == peers else word for word in command]
        with pytest.raises(start.Stopped, match="refused"):
            start.run(argv, {"PATH": os.defpath})
        api.listen()
        start.run(argv, {"PATH": os.defpath})


def test_a_pod_that_serves_watches_the_head_and_itself(project):
    serve = {"tp": 2, "dp": 2, "data-parallel-external-lb": True, "master-addr": "h"}
    container = container_of(files(project, "kubernetes", serve)[1])
    assert container["livenessProbe"]["exec"]["command"][4:] == ["a-head-peers", "8000", "127.0.0.1", "8000"]
    assert container["readinessProbe"]["httpGet"]["path"] == "/health"


@pytest.mark.parametrize("target", ["compose", "kubernetes", "systemd"])
def test_a_change_to_the_head_alone_replaces_every_node(project, target):
    def worker(head):
        file = files(project, target, {"tp": 4, "master-addr": "h"}, head)[1]
        if target == "kubernetes":
            return yaml.safe_load(file.read_text())["spec"]["template"]
        return start.compose_config(file)["services"] if target == "compose" else file.read_text()

    before = worker({})
    assert worker({}) == before
    assert worker({"serve": {"served-model-name": "n"}}) != before
    assert worker({"env": {"A": 1}}) != before


@pytest.mark.parametrize(
    "serve",
    [
        {"tp": 4, "distributed-executor-backend": "ray"},
        {"dp": 2, "data-parallel-external-lb": True, "enable-fault-tolerance": True},
    ],
    ids=str,
)
def test_nodes_that_outlive_one_another_are_left_alone(project, serve):
    assert start.compose(files(project, "compose", serve)[1]).argv[:2] == ["vllm", "serve"]


def test_compose_starts_a_stopped_node_again(project):
    for file in files(project, "compose", {"tp": 4, "master-addr": "h"}):
        assert start.compose(file).details["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
