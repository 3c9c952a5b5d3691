"""The starts in Kubernetes objects: any pod's containers, KServe's resources and Kustomize's patches."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from launchspec.base.late_text import Variable
from launchspec.catalog.images import may_serve
from launchspec.scan.command import follow_container
from launchspec.scan.formats.env_file import follow_variables
from launchspec.scan.formats.script import follow_script
from launchspec.scan.model import Assignment, Environment, FoundStart, Search
from launchspec.scan.vllm_names import look_like_arguments
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Traced
from launchspec.shell.words import Item

_REFERENCE = re.compile(r"\$\$|\$\(([A-Za-z_][\w.-]*)\)")
# Their pods are all that the file makes them. A controller or a chart adds to those of any other kind.
_WORKLOADS = (
    "Pod",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "Job",
    "CronJob",
    "LeaderWorkerSet",
)
_PATCHED = re.compile(
    r".*/(?:containers|initContainers)/[^/]+(?:/(args|command|env)(/[^/]+)?)?|.*/containers"
)


class Pod(NamedTuple):
    """One container, with the pod's spec and the object that hold it."""

    document: YamlNode
    spec: YamlNode
    container: YamlNode


def pods_of(document: YamlNode) -> Iterator[Pod]:
    for _, spec in document.walk():
        for key, node in spec.entries().items():
            if key in ("initContainers", "containers"):
                yield from (Pod(document, spec, container) for container in node.items())
            elif key in ("container", "mainContainer") and node.entries():
                yield Pod(document, spec, node)


def environment_of(entries: Sequence[YamlNode], search: Search) -> dict[str, Assignment]:
    """The variables of a container's `env` list."""
    env: dict[str, Assignment] = {}
    for name, value in (
        (entry.get("name").text, entry.get("value")) for entry in entries if entry.get("name")
    ):
        text = _expanded(value.text, env, search) if value else name.gap(Variable(name.text))
        env[name.text] = Assignment(name, text)
    return env


def _expanded(text: Traced, env: Environment, search: Search) -> Traced:
    def value_of(found: re.Match[str]) -> Traced | str:
        if not found[1]:
            return "$"
        search.read.add(found[1])
        return env[found[1]].value if found[1] in env else text.group(found).gap(Variable(found[1]))

    return text.sub(_REFERENCE, value_of)


def follow_pods(search: Search, document: YamlNode, outer: FoundStart) -> None:
    kind = str(document.get("kind").data or outer.kind)
    for pod in pods_of(document):
        is_patch = kind in _WORKLOADS and not pod.container.get("image")
        start = outer._replace(kind="Kustomize patch" if is_patch else kind, pod=pod)
        if kind in _WORKLOADS and not is_patch and not outer.partial:
            start = start._replace(container=_container_keys(pod))
        else:
            start = start._replace(partial=start.partial or not pod.container.get("command"))
        follow_pod_container(search, pod.container, start)
    model = document.get("spec", "predictor", "model")
    named = f"{model.get('runtime').data} {model.get('modelFormat', 'name').data}".lower()
    if "vllm" in named or "huggingface" in named:
        start = outer._replace(kind=kind, partial=True, wrapped="vllm" not in named)
        follow_pod_container(search, model, start, is_server=True)


def follow_pod_container(
    search: Search, container: YamlNode, start: FoundStart, is_server: bool = False
) -> None:
    """`is_server` says that a chart or a runtime puts vLLM's command before the container's arguments."""
    env = environment_of(container.get("env").items(), search)
    image, name = container.get("image"), str(container.get("name").data)
    command, arguments = (
        [_expanded(w, env, search) for w in container.get(key).words()] for key in ("command", "args")
    )
    written = next(
        (container.get(key) for key in ("args", "command", "image", "env") if container.get(key)), None
    )
    if written is None:
        return
    start = start._replace(at=written.key.at, env=env, image=image.text if image else start.image)
    chart = container.get("modelCommand").data
    if chart in ("vllmServe", "imageDefault") or (is_server and not command):
        search.starts.append(start._replace(words=arguments, partial=True, guessed=chart == "imageDefault"))
    elif start.kind.startswith("LLMInferenceService") and name == "main" and not command:
        if not container.get("image") or may_serve(image.text.text):
            _follow_evaluated(search, arguments, start)
    elif (
        not image
        and not command
        and may_serve(name)
        and look_like_arguments(arguments, require_vllm_only_flag=False)
    ):
        search.starts.append(start._replace(words=arguments))
    else:
        has_start = follow_container(search, command or None, arguments, start)
        if not has_start and (not image or may_serve(image.text.by_default) or may_serve(name)):
            follow_variables(search, start)


def _follow_evaluated(search: Search, arguments: Sequence[Traced], start: FoundStart) -> None:
    """KServe's template puts VLLM_ADDITIONAL_ARGS and the arguments after `vllm serve`, and evals it all."""
    extra = start.env.get("VLLM_ADDITIONAL_ARGS")
    search.read.add("VLLM_ADDITIONAL_ARGS")
    words = [*([extra.value.sub(r"\n", lambda _: " ")] if extra else ()), *arguments]
    if words and look_like_arguments(
        words[0].join(words, " ").find_all(r"\S+"), require_vllm_only_flag=False
    ):
        line = words[0].with_text("vllm serve ") + words[0].join(words, " ")
        follow_script(search, line, start._replace(guessed=bool(arguments)))
    else:
        follow_variables(search, start)


def _container_keys(pod: Pod) -> dict[str, Item]:
    container = pod.container
    image, mounts = container.get("image"), container.get("volumeMounts").items()
    keys = {"image": Item(image.text.parts, image.text.at)}
    keys["volumes"] = Item([mount.get("mountPath").text.parts for mount in mounts], image.text.at)
    if folder := container.get("workingDir"):
        keys["working_dir"] = Item(folder.text.parts, folder.text.at)
    if pod.spec.get("hostIPC").data is not True:
        keys["shm_size"] = Item("64m", image.text.at)
    gpus = container.get("resources", "limits", "nvidia.com/gpu")
    # Ray, or the other pods of a group, may bring more.
    alone = pod.document.get("kind").data != "LeaderWorkerSet" and not re.search(
        r"\bray\b", str(container.data)
    )
    if gpus and alone and container.get("securityContext", "privileged").data is not True:
        keys["gpus"] = Item(gpus.text.parts, gpus.text.at)
    return keys


def follow_operations(search: Search, document: YamlNode, outer: FoundStart) -> None:
    """Add the starts of a JSON patch, whose operations add to a container's arguments and variables."""
    start = outer._replace(kind="Kustomize patch", partial=True)
    words: list[Traced] = []
    entries: list[YamlNode] = []
    for operation in document.items():
        path, value = _PATCHED.fullmatch(str(operation.get("path").data)), operation.get("value")
        if not path or not value:
            continue
        given = [value] if path[2] or not value.items() else value.items()
        if path[1] == "env":
            entries += given
        elif path[1] == "command" and not path[2]:
            follow_container(search, value.words(), [], start)
        elif path[1]:
            # Unless it goes to the end, what stands around it is not known.
            apart = [] if path[2] == "/-" else [value.text.gap()]
            words += [*apart, *(one.text for one in given), *apart]
        else:
            for container in given:
                follow_pod_container(search, container, start)
    start = start._replace(env=environment_of(entries, search))
    words = [_expanded(word, start.env, search) for word in words]
    if look_like_arguments(words):
        search.starts.append(start._replace(at=words[0].at, words=words, guessed=True))
    elif not (
        words
        and follow_container(search, [words[0].with_text("sh"), words[0].with_text("-c")], words[1:2], start)
    ):
        follow_variables(search, start)
