"""What a cluster has to know of vLLM's arguments: its port, its GPUs and its place among nodes."""

from __future__ import annotations

import math
import re
from typing import Any

from launchspec._rules import Rule
from launchspec.render._omissions import cannot_hold
from launchspec.render.snapshot import Snapshot
from launchspec.resolve._launch.nodes import gpus_on_machine, whole_number

_PORT_PAIR = re.compile(r"(?:(\d{1,5}):)?(\d{1,5})(?:/tcp)?", re.ASCII).fullmatch
_PROBE_SECONDS = 10
_RANKS = "node-rank", "data-parallel-rank", "data-parallel-start-rank"


class Server:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._published = self._read_ports()
        self.headless = self._is_on("headless")
        among_others = bool(snapshot.launch.node) or self._number("nnodes", 1) > 1
        self.leads = among_others and not any(self._number(key, 0) for key in _RANKS)
        # A launch without arguments runs the image's own command, on a port that only `ports` tells.
        usual = next(iter(self._published.values()), 8000) if not snapshot.launch.serve else 8000
        self.port = 0 if self.headless else self._number("port", usual)
        if not self.headless:
            self._check_reachable()

    def probes(self, startup_seconds: int) -> dict[str, Any]:
        """The container's port and probes. A headless node has none: it exits when its workers fail."""
        if self.headless:
            return {}
        scheme = {"scheme": "HTTPS"} if "ssl-certfile" in self._snapshot.serve else {}
        ask = {"httpGet": {"path": "/health", "port": "api", **scheme}}
        probe = ({"tcpSocket": {"port": "api"}} if self._is_on("grpc") else ask) | {
            "periodSeconds": _PROBE_SECONDS,
            "timeoutSeconds": 5,
        }
        return {
            "ports": [{"name": "api", "containerPort": self.port}],
            "startupProbe": probe | {"failureThreshold": math.ceil(startup_seconds / _PROBE_SECONDS)},
            "readinessProbe": probe,
            # A restart costs minutes, so a busy server gets a minute to answer.
            "livenessProbe": probe | {"failureThreshold": 6},
        }

    def service_ports(self) -> list[dict[str, Any]]:
        if self.headless:
            return []
        ports = (
            self._published
            if self.port in self._published.values()
            else {self.port: self.port} | self._published
        )
        api = next((outer for outer, inner in ports.items() if inner == self.port), None)
        return [
            {"name": "api" if outer == api else f"port-{outer}", "port": outer, "targetPort": inner}
            for outer, inner in ports.items()
        ]

    def gpus(self) -> int:
        """How many GPUs the launch needs on this machine."""
        if not self._snapshot.launch.serve:
            hint = "a launch without serve does not say: write container: {gpus: COUNT}"
            raise Rule.TARGET_CANNOT_HOLD.error(
                "the kubernetes target needs a number of GPUs", self._snapshot.target.at, hint=hint
            )
        return gpus_on_machine(self._number, "data-parallel-rank" in self._snapshot.serve)

    def _is_on(self, key: str) -> bool:
        return key in self._snapshot.serve and self._snapshot.serve[key].data is True

    def _number(self, key: str, default: int) -> int:
        if key not in self._snapshot.serve:
            return default
        value = self._snapshot.serve[key]
        number = whole_number(value.text)
        if number is None:
            raise Rule.TARGET_CANNOT_HOLD.error(
                f"the kubernetes target needs serve.{key} as a number, to write the manifest",
                value.at,
                hint="write the number, or make it a switch",
            )
        return number

    def _check_reachable(self) -> None:
        serve, target = self._snapshot.serve, self._snapshot.target
        if "uds" in serve:
            raise cannot_hold(target, "serve.uds", serve["uds"].at, "a Service needs a port")
        host = serve["host"].text if "host" in serve else ""
        if host.startswith("127.") or host in ("localhost", "::1"):
            raise cannot_hold(target, "serve.host", serve["host"].at, "no probe or Service would reach it")
        if not 0 < self.port < 65536:
            raise Rule.TARGET_CANNOT_HOLD.error(
                "the port must be from 1 to 65535", (serve.get("port") or target).at
            )

    def _read_ports(self) -> dict[int, int]:
        """Each port of the Service, with the container's port behind it."""
        value, target = self._snapshot.container.get("ports"), self._snapshot.target
        if not value:
            return {}
        ports = {}
        for item in self._snapshot.literal_data(value.data, value.at, "write the port"):
            found = _PORT_PAIR(str(item))
            if not found or not all(0 < int(port) < 65536 for port in found.groups("1")):
                raise cannot_hold(target, "container.ports", value.at, "it reads only PORT and OUTER:INNER")
            ports[int(found[1] or found[2])] = int(found[2])
        return ports
