"""The Deployments and LeaderWorkerSets of a manifest that run vLLM, each with its Services."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from launchspec.base.phrases import first_few
from launchspec.base.problems import Position, Report, SourceFile
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Map
from launchspec.catalog.images import may_serve
from launchspec.importer.draft import Draft
from launchspec.importer.formats.command_line import LINT_ONLY
from launchspec.importer.formats.kubernetes_pod import read_pod
from launchspec.pipeline.render.targets import lws
from launchspec.pipeline.render.targets.kubernetes.api_fields import object_problems
from launchspec.scan.formats.kubernetes import follow_pod_container
from launchspec.scan.model import FoundStart, Search
from launchspec.scan.yaml_input import as_stored, yaml_comments
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.scope import Comment
from launchspec.shell.traced import Traced

_TARGETS = {"Deployment": "kubernetes", "LeaderWorkerSet": "lws"}
# What `kubectl get` shows of an object, and the cluster itself has put there.
_OF_THE_CLUSTER = "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"
_ITS_NOTES = "kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision"


def read_manifest(documents: Sequence[Any], file: SourceFile, name: str) -> list[Draft]:
    """A draft for each workload that runs vLLM, and none where the file has no such workload."""
    nodes = [YamlNode(Traced.of(file), data, data.start) for data in documents if isinstance(data, Map)]
    nodes = [one for node in nodes for one in (node.get("items").items() or [node])]
    found = [(node, *pod) for node in nodes if (pod := _pod_of(node))]
    comments = _owned_comments(nodes, file) if found else []
    report, drafts, taken = Report(), [], set()
    for node, template, container in found:
        with report.catching():
            services = [one for one in nodes if id(one) not in taken and _selects(one, node, template)]
            _check_whole(node, template, container, services)
            title = str(node.get("metadata", "name").data)
            own_name = name if len(found) == 1 else title if name in title else f"{name}-{title}"
            kind = node.get("kind")
            draft = Draft(own_name, f"the {kind.data} {title}", kind.text.at, _TARGETS[kind.data])
            own = {id(node), *map(id, services)}
            taken |= own
            _read_objects(node, template, services, draft)
            draft.comments += (comment for owner, comment in comments if id(owner) in own)
            drafts.append(read_pod(template, container, draft))
    report.raise_if_errors()
    if drafts and (left := [node for node in nodes if id(node) not in taken]):
        names = [f"{node.get('kind').data} {node.get('metadata', 'name').data}" for node in left]
        for draft in filter(None, (drafts[0], drafts[0].fallback)):
            hint = "keep them in this file, or list them under the target's option objects"
            draft.warn(f"these are not imported: {first_few(names, 4)}", left[0].data.at, hint=hint)
    return drafts


def _pod_of(node: YamlNode) -> tuple[YamlNode, YamlNode] | None:
    """A workload's template that runs vLLM, and that container. A leader comes before its workers."""
    if str(node.get("kind").data) not in _TARGETS:
        return None
    group = node.get("spec", "leaderWorkerTemplate")
    templates = node.get("spec", "template"), group.get("leaderTemplate"), group.get("workerTemplate")
    pairs = [(one, container) for one in templates for container in one.get("spec", "containers").items()]
    for template, container in pairs:
        search = Search(node.source.file)
        follow_pod_container(search, container, FoundStart("", Position(search.file)))
        if search.starts:
            return template, container
    return next((pair for pair in pairs if may_serve(str(pair[1].get("image").data))), None)


def _check_whole(
    node: YamlNode, template: YamlNode, container: YamlNode, services: Sequence[YamlNode]
) -> None:
    needed = [node.get("metadata", "name"), container.get("image")]
    needed += [one.get("name") for one in template.get("spec", "containers").items()]
    needed += [node.get("spec", "selector")] if node.get("kind").data == "Deployment" else []
    if not all(needed):
        message = "this lacks a name, a selector or an image, so it is a patch and no launch"
        hint = f"import what `kubectl kustomize` prints; {LINT_ONLY}"
        raise Rule.CANNOT_IMPORT.error(message, node.get("kind").text.at, hint=hint)
    report = Report()
    for one in (node, *services):
        for problem in object_problems(one.data):
            report.add(problem)
    named = [("Service", one.get("metadata"), one.get("kind")) for one in services]
    named += [("variable", one, one) for one in container.get("env").items()]
    for what, one, place in named:
        if not one.get("name"):
            hint = "give it one, or remove it"
            report.add(Rule.CANNOT_IMPORT.problem(f"this {what} has no name", place.text.at, hint=hint))
    report.raise_if_errors()


def _selects(service: YamlNode, workload: YamlNode, template: YamlNode) -> bool:
    namespaces = [one.get("metadata", "namespace").data for one in (service, workload)]
    selector = {key: one.data for key, one in service.get("spec", "selector").entries().items()}
    labels = {key: one.data for key, one in template.get("metadata", "labels").entries().items()}
    if workload.get("kind").data == "LeaderWorkerSet":
        labels |= {
            f"{lws.GROUP}/name": workload.get("metadata", "name").data,
            f"{lws.GROUP}/worker-index": "0",
        }
    is_near = service.get("kind").data == "Service" and namespaces[0] == namespaces[1]
    return is_near and bool(selector) and all(labels.get(key) == value for key, value in selector.items())


def _as_applied(node: YamlNode) -> dict[str, Any]:
    data: dict[str, Any] = as_stored(node.data)
    data.pop("status", None)
    metadata = data["metadata"] = {
        k: v for k, v in data.get("metadata", {}).items() if k not in _OF_THE_CLUSTER
    }
    for note in _ITS_NOTES:
        metadata.get("annotations", {}).pop(note, None)
    if data["kind"] == "LeaderWorkerSet":
        defaults = {"size": 1, "restartPolicy": "RecreateGroupOnPodRestart"}
        data["spec"]["leaderWorkerTemplate"] = defaults | data["spec"]["leaderWorkerTemplate"]
    return data


def _read_objects(node: YamlNode, template: YamlNode, services: Sequence[YamlNode], draft: Draft) -> None:
    """Give the draft all but the pod's template."""
    draft.objects = list(map(_as_applied, (node, *services)))
    whole, *others = map(_as_applied, (node, *services))
    options, metadata, spec = draft.options, whole["metadata"], whole["spec"]
    name = metadata["name"]
    if re.fullmatch(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", name):
        options["name"] = metadata.pop("name")
    options |= {"namespace": metadata.pop("namespace", None), "replicas": spec.pop("replicas", None)}
    options["without"] = "all"
    if draft.target == "kubernetes":
        labels = spec.pop("template").get("metadata", {}).get("labels")
        is_plain = spec["selector"].keys() == {"matchLabels"}
        options["selector"] = selector = spec.pop("selector")["matchLabels"] if is_plain else labels
        options["strategy"] = spec.pop("strategy", None)
    else:
        group, selector, name = spec["leaderWorkerTemplate"], None, f"{name}-leader"
        options["role"] = "leader" if template.key.text == "leaderTemplate" else None
        del group[template.key.text]
        if options["role"] and "vllm serve" in str(group).replace("', '", " "):
            hint = "to write all pods from one serve, give the launch nodes in place of role"
            draft.warn("the workers stay as they are written, under set", draft.at, hint=hint)
    option = "deployment" if draft.target == "kubernetes" else "set"
    options[option] = _filled(metadata=metadata, spec=spec)
    draft.places |= {(option, key): one.key.at for key, one in node.entries().items()}
    # A headless node gets no Service of ours.
    if others and "--headless" not in str(template.data):
        service = others.pop(0)
        draft.places |= {("service", key): one.key.at for key, one in services[0].entries().items()}
        ours = {"name": options.get("name") and name, "namespace": options["namespace"], "selector": selector}
        rest = {
            part: {key: value for key, value in service[part].items() if ours.get(key) != value}
            for part in ("metadata", "spec")
        }
        options["service"] = _filled(**rest) or {"spec": service["spec"]}
    options["objects"] = others


def _filled(**parts: dict[str, Any]) -> dict[str, Any]:
    kept = {name: {key: value for key, value in part.items() if value != {}} for name, part in parts.items()}
    return {name: part for name, part in kept.items() if part}


def _owned_comments(nodes: Sequence[YamlNode], file: SourceFile) -> list[tuple[YamlNode, Comment]]:
    """Each comment with its object. One between two objects belongs to the later."""
    ends = [(node, _last_line(node)) for node in nodes]
    return [
        (next((node for node, end in ends if comment.at.line <= end), nodes[-1]), comment)
        for comment in yaml_comments(file)
    ]


def _last_line(node: YamlNode) -> int:
    return max((one.event.start_mark.line + 1 for _, one in node.walk() if one.event), default=0)
