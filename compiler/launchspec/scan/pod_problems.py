"""Check what only Kubernetes gets wrong: values that are no strings, $NAME, and service links."""

from __future__ import annotations

import re
from collections.abc import Iterator

from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.scan.model import FoundStart, PodContainer
from launchspec.scan.yaml_node import YamlNode, as_stored

_SHELL_VARIABLE = re.compile(r"(?<!\$)\$(?:(\w+)|\{(\w+)\})")


def unquoted_values(container: YamlNode) -> Iterator[Problem]:
    """Report each number or boolean where the API server takes only a string."""
    holders = [(key, container.get(key)) for key in ("command", "args")]
    found = [
        (key, node, read)
        for key, holder in holders
        if holder.items()
        for node, read in zip(holder.items(), container.python_value(key), strict=True)
    ]
    entries = (entry for entry in container.get("env").items() if entry.get("value"))
    found += [("env", entry.get("value"), as_stored(entry.data).get("value")) for entry in entries]
    for key, node, read in found:
        if isinstance(read, int | float):
            kind = "a boolean" if isinstance(read, bool) else "a number"
            message = f"Kubernetes takes only strings in {key}, and this is {kind}"
            yield Rule.REFUSED_VALUE.problem(message, node.text.at, hint=f'write "{node.text.text}"')


def unexpanded_variables(start: FoundStart) -> Iterator[Problem]:
    """Report $NAME in an argument that no shell reads, where NAME is one of the container's variables."""
    for word in start.words if start.script is None and not start.guessed else ():
        for found in _SHELL_VARIABLE.finditer(word.text):
            name = found[1] or found[2]
            # envsubst or Flux fills in a name that the container itself takes from such a placeholder.
            if name in start.env and "$" not in start.env[name].value.text:
                message = f"no shell reads this argument, so vLLM gets the text {found[0]}"
                problem = Rule.UNEXPANDED_TEXT.problem(message, word.group(found).at, hint=f"write $({name})")
                yield problem._replace(severity="error")


def service_link(pod: PodContainer, start: FoundStart, service: YamlNode) -> Iterator[Problem]:
    """Report that the Service `vllm` makes the kubelet set VLLM_PORT."""
    namespaces = {one.get("metadata", "namespace").data for one in (pod.document, service)}
    has_address = service.get("spec", "clusterIP").data != "None" and not service.get("spec", "externalName")
    is_mended = "VLLM_PORT" in start.env or "VLLM_PORT" in str(pod.container.data)
    is_linked = pod.spec.get("enableServiceLinks").data is not False and len(namespaces) == 1
    if has_address and is_linked and not is_mended:
        message = 'the Service "vllm" gives this pod VLLM_PORT=tcp://..., and vLLM needs a number there'
        hint = "set enableServiceLinks: false in the pod's spec, or rename the Service"
        # A variable from elsewhere may replace it, and another folder may be for another cluster.
        folders = {one.source.file.name.rpartition("/")[0] for one in (pod.document, service)}
        is_sure = len(folders) == 1 and not pod.container.get("envFrom")
        at = start.at, service.get("metadata", "name").text.at
        yield Rule.SERVICE_LINK.problem(message, *at, hint=hint, warning=not is_sure)
