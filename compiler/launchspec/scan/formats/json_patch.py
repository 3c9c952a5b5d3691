"""Kustomize's JSON patches, whose operations add to a container's arguments and variables."""

from __future__ import annotations

import re

from launchspec.scan.command import follow_container
from launchspec.scan.formats import kubernetes
from launchspec.scan.formats.kubernetes import follow_pod_container
from launchspec.scan.loose_arguments import follow_variables
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.references import environment_of, expand
from launchspec.scan.vllm_names import look_like_arguments
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Traced

_CONTAINER_PATH = re.compile(
    r".*/(?:containers|initContainers)/[^/]+(?:/(args|command|env)(/[^/]+)?)?|.*/containers"
)


def matches(clues: Clues) -> bool:
    return isinstance(clues.document.data, list)


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    if not any(operation.get("op") for operation in content.items()):
        kubernetes.find(search, content, outer)  # any other list, such as Ansible's tasks
        return
    start = outer._replace(kind="Kustomize patch", partial=True)
    words: list[Traced] = []
    env_entries: list[YamlNode] = []
    for operation in content.items():
        path, value = _CONTAINER_PATH.fullmatch(str(operation.get("path").data)), operation.get("value")
        if not path or not value:
            continue
        field, item = path.groups()
        added = [value] if item or not value.items() else value.items()
        if field == "env":
            env_entries += added
        elif field == "command" and not item:
            follow_container(search, value.words(), [], start)
        elif field:
            # Unless it is appended, the arguments around it are unknown.
            gap = [] if item == "/-" else [value.text.gap()]
            words += [*gap, *(node.text for node in added), *gap]
        else:
            for container in added:
                follow_pod_container(search, container, start)
    start = start._replace(env=environment_of(env_entries, search))
    words = [expand(word, start.env, search) for word in words]
    if look_like_arguments(words):
        search.starts.append(start._replace(at=words[0].at, words=words, guessed=True))
    elif not (
        words and follow_container(search, list(map(words[0].with_text, ("sh", "-c"))), words[1:2], start)
    ):
        follow_variables(search, start)
