"""Find the ports of a pod's container that its probes and the Services in its file send traffic to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from launchspec.scan.model import PodContainer
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.words import Item

_PROBES = "startupProbe", "readinessProbe", "livenessProbe"


def port_keys(pod: PodContainer, documents: Sequence[YamlNode]) -> dict[str, Item]:
    """Return the container's `ports` and `probes`, or nothing if another program may serve them."""
    templates = (node for node in pod.document.mappings() if node.get("spec").data is pod.spec.data)
    metadata = next((template.get("metadata") for template in templates), None)
    if metadata is None or _shares_network(pod.spec, metadata):
        return {}
    ports = pod.container.get("ports").items()
    named = {str(port.get("name").data): port.get("containerPort").data for port in ports}
    actions = (
        pod.container.get(probe, kind) for probe in _PROBES for kind in ("httpGet", "tcpSocket", "grpc")
    )
    found = {
        "ports": [
            *(port.get("containerPort") for port in ports if port.get("hostPort")),
            *_service_targets(pod.document, metadata.get("labels"), documents),
        ],
        "probes": [action.get("port") for action in actions if action.get("port") and not action.get("host")],
    }
    either = [*found["ports"], *found["probes"]]
    # The check tells a linted pod from a generated one by its `probes`, even if those are empty.
    return {
        key: Item([_number(node, named) for node in nodes], (nodes or either)[0].text.at)
        for key, nodes in found.items()
        if either
    }


def _number(port: YamlNode, named: dict[str, Any]) -> int | None:
    number = named.get(str(port.data), port.data)
    return number if type(number) is int else None


def _shares_network(spec: YamlNode, metadata: YamlNode) -> bool:
    return (
        spec.get("hostNetwork").data is True
        or len(spec.get("containers").items()) > 1
        or any(container.get("restartPolicy") for container in spec.get("initContainers").items())
        or any("inject" in key for part in ("annotations", "labels") for key in metadata.get(part).keys)
    )


def _service_targets(owner: YamlNode, labels: YamlNode, documents: Sequence[YamlNode]) -> Iterator[YamlNode]:
    for service in (document for document in documents if document.get("kind").data == "Service"):
        selector = service.get("spec", "selector").entries()
        is_beside = service.get("metadata", "namespace").data == owner.get("metadata", "namespace").data
        # The clients of a headless Service get the pod's address, and choose the port themselves.
        routes = is_beside and service.get("spec", "clusterIP").data != "None"
        if routes and selector and all(labels.get(key).data == node.data for key, node in selector.items()):
            for port in service.get("spec", "ports").items():
                if port.get("protocol").data in (None, "TCP") and (
                    port.get("targetPort") or port.get("port")
                ):
                    yield port.get("targetPort") or port.get("port")
