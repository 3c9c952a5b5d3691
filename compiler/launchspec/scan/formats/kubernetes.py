"""Kubernetes objects, and any other YAML that holds containers, patches, scripts or lists of flags."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

from launchspec.catalog.classes import ENGINE_KWARGS
from launchspec.catalog.images import may_serve
from launchspec.scan import pod_keys, pod_problems
from launchspec.scan.command import COMMAND_LINE, MAY_HOLD_VLLM, MENTIONS_START, follow_container
from launchspec.scan.formats import script, yaml_file
from launchspec.scan.loose_arguments import follow_variables
from launchspec.scan.model import Clues, FoundStart, PodContainer, Search
from launchspec.scan.overlays import Overlay
from launchspec.scan.references import ConfigMaps, environment_of, expand
from launchspec.scan.relevance import may_start_vllm
from launchspec.scan.shapes import follow_mapping
from launchspec.scan.shell_script import follow_script
from launchspec.scan.vllm_names import look_like_arguments
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import GAP, Assignment, Traced

# The file fully defines the pods of these kinds. A controller or a chart adds to those of any other.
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
_CONTAINER_KEYS = frozenset(("initContainers", "containers", "container", "mainContainer"))
_SCRIPT_KEYS = re.compile(r"(?i)(?:.*[._])?(?:run|commands?|cmds?|script|shell|entrypoint|runcmd|exec|start)")
_PROSE_KEYS = re.compile(r"(?i)descr|note|readme|guide|doc(s?$|um)|help|usage|example|placeholder|\.md$")


def matches(clues: Clues) -> bool:
    return bool(clues.document.keys)


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    text, kind = content.source.text, content.get("kind").data
    # Without the first letter, it also finds initContainers and mainContainer.
    may_start = (
        "ontainer" in text or "predictor" in text or ENGINE_KWARGS in text or MAY_HOLD_VLLM.search(text)
    )
    if kind == "CustomResourceDefinition":
        search.prose.append(
            range(content.event.start_mark.index, _end_of(text, content.event.start_mark.index))
        )
    if not may_start or kind in ("CustomResourceDefinition", "Service"):
        return
    pods = _follow_pods(search, content, outer._replace(kind="Helm values"))
    if kind in _WORKLOADS and pods and "annotations" not in text:
        return  # it has no other place for a script or a patch
    mentions_vllm = "vllm" in text.lower() or ENGINE_KWARGS in text
    if kind == "Kustomization" or "kustomization" in search.file.name.lower():
        for entry in content.get("images").items():
            for node in entry.entries().values():
                search.note_prose(node.text)
    for path, node in content.walk(skipped=pods):
        if path == ("data",) and kind == "ConfigMap":
            follow_variables(search, outer._replace(kind="ConfigMap", env=node.variables()))
        elif isinstance(node.data, str):
            _follow_text(search, path, node, outer)
        elif node.keys and mentions_vllm:
            follow_mapping(search, path, node, outer)


def _follow_text(search: Search, path: tuple[str, ...], node: YamlNode, outer: FoundStart) -> None:
    """Follow a text that is a ConfigMap's file, a patch or a script."""
    key, is_file = path[-1] if path else "", path[:-1] == ("data",)
    if is_file and (found := search.format_of(Clues.of_path(key))):
        found.find(search, YamlNode(node.text), outer)
    elif is_file and script.matches(Clues(text=node.data)):
        script.find(search, YamlNode(node.text), outer)
    elif not is_file and re.search("patch|serveConfig|^values$", key) and "\n" in node.data:
        yaml_file.find(search, YamlNode(node.text), outer._replace(partial=True))
    elif _PROSE_KEYS.search(key) and not _SCRIPT_KEYS.fullmatch(key):
        search.note_prose(node.text)
    elif MENTIONS_START.search(node.data) and (_SCRIPT_KEYS.fullmatch(key) or _is_script(node.data)):
        text = node.text.sub(r"\$?\{\{.*?\}\}", lambda _: GAP)
        if not search.has_start_in(text):
            follow_script(search, text, outer._replace(guessed=True, partial=True))


def _end_of(text: str, document_start: int) -> int:
    return end if (end := text.find("\n---", document_start)) > 0 else len(text)


def _is_script(text: str) -> bool:
    return "\n" in text and COMMAND_LINE.search(text) is not None


def _containers_of(document: YamlNode) -> Iterator[PodContainer]:
    for spec in document.mappings():
        for key in filter(_CONTAINER_KEYS.__contains__, spec.keys):
            if key.endswith("s"):
                yield from (PodContainer(document, spec, container) for container in spec.get(key).items())
            elif spec.get(key).keys:
                yield PodContainer(document, spec, spec.get(key))


def _follow_pods(search: Search, document: YamlNode, outer: FoundStart) -> set[int]:
    """Add the starts of the document's containers, and return the ids of those containers' data."""
    kind = str(document.get("kind").data or outer.kind)
    pods = [pod for pod in _containers_of(document) if not pod.container.get("image").keys]
    for pod in pods:
        is_patch = kind in _WORKLOADS and not pod.container.get("image")
        start = outer._replace(kind="Kustomize patch" if is_patch else kind, pod=pod)
        is_whole = kind in _WORKLOADS and not is_patch and not outer.partial
        if is_whole:
            start = start._replace(container=pod_keys.of_workload(pod, search.documents))
        else:
            keys = {} if outer.partial else pod_keys.of_custom_resource(pod, search.documents)
            start = start._replace(container=keys, partial=start.partial or not pod.container.get("command"))
        _follow_in_overlays(search, pod, start, is_whole)
    model = document.get("spec", "predictor", "model")
    named = f"{model.get('runtime').data} {model.get('modelFormat', 'name').data}".lower()
    if "vllm" in named or "huggingface" in named:
        start = outer._replace(kind=kind, partial=True, wrapped="vllm" not in named)
        follow_pod_container(search, model, start, is_server=True)
    return {id(node.data) for node in (model, *(pod.container for pod in pods)) if node}


def _follow_in_overlays(search: Search, pod: PodContainer, start: FoundStart, is_whole: bool) -> None:
    """Add the container's start once for each image and each set of values that it is deployed with."""
    overlays = search.repository.overlays if search.repository else None
    written, seen, found = pod.container.get("image").text, set(), len(search.starts)
    ways = overlays.of(search.file.name) if overlays else [Overlay()]
    for overlay in ways:
        image, config_map, env = overlay.image_for(written), None, {}
        if overlays and image is not written and overlays.patches_arguments(overlay):
            image = written  # whose arguments may then be for the old release only
        if overlays and search.takes_values and "configMap" in search.file.text:
            config_map = partial(overlays.config_map, overlay, beside=search.documents)
            env = _environment(search, pod.container, config_map)
        if (key := (image.text, *((name, one.value.text) for name, one in env.items()))) not in seen:
            seen.add(key)
            given = start._replace(image=image) if image is not written else start
            follow_pod_container(search, pod.container, given, config_map=config_map)
    for one in search.starts[found : found + 1] if is_whole else ():
        search.problems += (
            *pod_problems.unquoted_values(pod.container),
            *pod_problems.unexpanded_variables(one),
        )
        is_renamed = all(overlay.renames for overlay in ways)
        if overlays and not is_renamed and (service := overlays.find("Service", "vllm", search.documents)):
            search.problems += pod_problems.service_link(pod, one, service)


def _environment(search: Search, container: YamlNode, config_map: ConfigMaps | None) -> dict[str, Assignment]:
    return environment_of(container.get("env").items(), search, config_map, container.get("envFrom").items())


def follow_pod_container(
    search: Search,
    container: YamlNode,
    start: FoundStart,
    is_server: bool = False,
    config_map: ConfigMaps | None = None,
) -> None:
    """Add a container's start. With `is_server`, a chart or runtime puts `vllm serve` before its `args`."""
    env = _environment(search, container, config_map)
    image, name = container.get("image"), str(container.get("name").data)
    command, arguments = (
        [expand(w, env, search) for w in container.get(key).words()] for key in ("command", "args")
    )
    written = next(filter(None, map(container.get, ("args", "command", "image", "env"))), None)
    if written is None:
        return
    start = start._replace(
        at=written.key.at,
        env=env,
        image=start.image if start.pod and start.image else image.text if image else start.image,
    )
    for node in map(container.get, ("command", "args")):
        if isinstance(node.data, str) and "--" in node.data and may_start_vllm(str(container.data)):
            message = f"{node.key.text} is one text, and Kubernetes takes only a list"
            search.give_up(message, node.key.at, warning=not start.container)
    chart = container.get("modelCommand").data
    if chart in ("vllmServe", "imageDefault") or (is_server and not command):
        search.starts.append(start._replace(words=arguments, partial=True, guessed=chart == "imageDefault"))
    elif start.kind.startswith("LLMInferenceService") and name == "main" and not command:
        if not container.get("image") or may_serve(image.text.text):
            _follow_kserve(search, arguments, start)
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


def _follow_kserve(search: Search, arguments: Sequence[Traced], start: FoundStart) -> None:
    """Follow KServe's template, which evals `vllm serve`, VLLM_ADDITIONAL_ARGS and the arguments."""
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
