"""A launch's Kubernetes objects: ConfigMaps, a Deployment and Services."""

from __future__ import annotations

import hashlib
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from launchspec._rules import Rule
from launchspec.render._nodes import NO_GROUPS, WATCH, Groups
from launchspec.render._quoting.yaml import Block, merged
from launchspec.render._templating.layout import Layout
from launchspec.render._templating.templates import Macros, Templates
from launchspec.render.container import check_container
from launchspec.render.mounts import CONTAINER_ROOT, RUNTIME_FOLDER, Mounts
from launchspec.render.output import Output
from launchspec.render.targets.kubernetes.pod import Pod
from launchspec.render.targets.kubernetes.process import Process
from launchspec.render.targets.kubernetes.server import Server
from launchspec.resolve._launch.model import Launch, Target

RUNTIME_MAP = "launchspec-runtime"
RUNTIME_ZIP = "runtime.zip"
MAX_TABLE_BYTES = 2**20
# A plain `kubectl apply` keeps a copy of each object in an annotation, and those have 256 KiB in all.
_MAX_APPLIED_BYTES = 250_000
_MAX_NAME = 63 - len("-peers")
# An old pod stops before a new one starts, which would otherwise wait for ever for its GPUs.
_ONE_BY_ONE = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
_RUNTIME_USAGE = f"""\
It needs the runtime. Zip a bundle's runtime/launchspec_runtime, or the installed folder:
  python3 -m zipfile -c {RUNTIME_ZIP} FOLDER
  kubectl create configmap {RUNTIME_MAP} --from-file={RUNTIME_ZIP}"""


class Writer:
    holds = ("env", "serve", "container")

    def __init__(
        self,
        target: Target,
        templates: Templates,
        tables: Sequence[Output],
        names: dict[tuple[str, str], Launch],
        groups: Groups = NO_GROUPS,
    ) -> None:
        """`names` is shared by all launches, to find two that would overwrite each other in a cluster."""
        self._target = target
        self._layout = Layout(target, templates)
        self._tables = tables
        self._names = names
        self._groups = groups
        self._watch = Macros(templates, WATCH)

    def render(self, launch: Launch) -> Iterator[Output]:
        options = self._target.options
        check_container(launch, self._target, "image")
        name = self._claim(launch)
        mounts = Mounts(launch, self._target)
        snapshot = mounts.snapshot
        group = self._groups.of(launch, self._target)
        server = Server(snapshot, group.nodes)
        pod = Pod(snapshot, server)
        tables = self._mount(mounts, pod, f"{name}-tables")
        secret = options.get("secret", dns_name(launch.name))
        process = Process(snapshot, secret, f"{name}-defaults")
        pod.container |= process.fields | server.probes(options.get("startup-timeout", 1800))
        if head := group.head_of(server._engine):
            address = f"{dns_name(head.launch.stem)}-peers"
            port = head.number(*head.health_port_flag)
            pod.container |= server._watching(
                self._watch("are_open"), address, port, options.get("startup-timeout", 1800)
            )
        maps = {key: data for key, data in (("tables", tables), ("defaults", process.defaults)) if data}
        objects = [
            *(self._object("v1", "ConfigMap", f"{name}-{key}", data=data) for key, data in maps.items()),
            self._object("apps/v1", "Deployment", name, spec=self._deployment(name, pod, maps, launch)),
            *self._services(name, server),
        ]
        file = f"{launch.stem}.kubernetes.yaml"
        apply = "apply --server-side" if len(json.dumps(maps)) > _MAX_APPLIED_BYTES else "apply"
        heading = snapshot.heading(
            f"kubectl {apply} -f {file}", *process.usage(), _RUNTIME_USAGE if mounts.runtime else ""
        )
        yield self._layout.output(file, snapshot, heading, documents=objects)

    def _claim(self, launch: Launch) -> str:
        name = dns_name(launch.stem)
        other = self._names.setdefault((self._target.options.get("namespace", ""), name), launch)
        if other is not launch:
            raise Rule.DUPLICATE_NAME.error(
                f'Kubernetes would know both "{other.stem}" and "{launch.stem}" as {name}',
                *dict.fromkeys((other.at, launch.at)),
                hint="rename one of them",
            )
        return name

    def _mount(self, mounts: Mounts, pod: Pod, table_map: str) -> dict[str, str]:
        """Mount the tables and the runtime in the pod, and return the data of the tables' ConfigMap."""
        data: dict[str, str] = {}
        for path in mounts.tables:
            top = path.split("/")[0]
            for table in self._tables:
                if table.path == path or table.path.startswith(f"{path}/"):
                    key = f"{top}.{table.path.rpartition('/')[2].replace('+', '_2b')}"
                    data[key] = Block(table.content.decode())
                    pod.mount_key(table_map, key, f"{CONTAINER_ROOT}/{top}", table.path[len(top) + 1 :])
        if (size := sum(len(text.encode()) for text in data.values())) > MAX_TABLE_BYTES:
            raise Rule.TARGET_CANNOT_HOLD.error(
                f"the tables have {size:,} bytes, and a ConfigMap holds {MAX_TABLE_BYTES:,}",
                self._target.at,
                hint=f"put them under {CONTAINER_ROOT} in the image or a volume, with in-image: [tables]",
            )
        if mounts.runtime:
            # Python imports from a zip file, and a pod does not start while its ConfigMap is missing.
            pod.mount_key(RUNTIME_MAP, RUNTIME_ZIP, f"{CONTAINER_ROOT}/{RUNTIME_FOLDER}", RUNTIME_ZIP)
            mounts.snapshot.put_first_on_python_path(f"{CONTAINER_ROOT}/{RUNTIME_FOLDER}/{RUNTIME_ZIP}")
        return data

    def _deployment(self, name: str, pod: Pod, maps: dict[str, Any], launch: Launch) -> dict[str, Any]:
        options = self._target.options
        if launch.node and options.get("replicas", 1) > 1:
            raise Rule.TARGET_CANNOT_HOLD.error(
                "a node cannot have replicas: they would share its rank", self._target.at
            )
        metadata: dict[str, Any] = {"labels": _selector(name)}
        if maps:
            # A pod reads them once, so a change has to start a new one.
            digest = hashlib.sha256(json.dumps(maps).encode()).hexdigest()[:16]
            metadata["annotations"] = {"launchspec/config-maps": digest}
        if digest := self._groups.of(launch, self._target).digest:
            metadata.setdefault("annotations", {})["launchspec/nodes"] = digest
        pod.container = merged(pod.container, {"resources": options.get("resources", {})})
        return {
            **({"replicas": options["replicas"]} if "replicas" in options else {}),
            "strategy": _ONE_BY_ONE if options.get("replicas", 1) > 1 else {"type": "Recreate"},
            "progressDeadlineSeconds": options.get("startup-timeout", 1800) + 600,
            "selector": {"matchLabels": _selector(name)},
            "template": {"metadata": metadata, "spec": merged(pod.spec(), options.get("pod", {}))},
        }

    def _services(self, name: str, server: Server) -> Iterator[dict[str, Any]]:
        if ports := server.service_ports():
            yield self._object("v1", "Service", name, spec={"selector": _selector(name), "ports": ports})
        if server.leads:
            # The other nodes must find this one before it is ready, and on ports that vLLM picks.
            spec = {"selector": _selector(name), "clusterIP": "None", "publishNotReadyAddresses": True}
            yield self._object("v1", "Service", f"{name}-peers", spec=spec)

    def _object(self, version: str, kind: str, name: str, **fields: Any) -> dict[str, Any]:
        metadata: dict[str, Any] = {"name": name}
        if "namespace" in self._target.options:
            metadata["namespace"] = self._target.options["namespace"]
        metadata["labels"] = {"app.kubernetes.io/managed-by": "launchspec"}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def _selector(name: str) -> dict[str, str]:
    return {"app.kubernetes.io/name": name}


def dns_name(stem: str) -> str:
    """A name that a Service may have."""
    name = re.sub(r"[^a-z0-9]+", "-", stem.lower()).strip("-")
    if not name[:1].isalpha():
        name = f"vllm-{name}".strip("-")
    return name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - 9]}-{zlib.crc32(stem.encode()):08x}"
