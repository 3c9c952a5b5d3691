"""Check that the documents and rules that a document names exist."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from launchspec.base.problems import Position, Report, suggest
from launchspec.base.rules import FINDINGS, RULES, Rule
from launchspec.base.yaml_tree import Map, Seq
from launchspec.pipeline.load.documents import Document
from launchspec.pipeline.validate.schema import kinds, schema_of


def validate_references(documents: Sequence[Document], unparsed: Sequence[str], report: Report) -> None:
    """Report each unknown name. Invalid documents are checked too, so that one run shows all errors.

    A name that occurs in one of the `unparsed` texts may be defined there, and is not reported.
    """
    # A document of unknown kind could have been meant as any kind.
    strays = frozenset(document.name for document in documents if document.kind not in kinds())
    names = {kind: strays.union(d.name for d in documents if d.kind == kind) for kind in kinds()}
    for document in documents:
        layered = document.kind in names and "allow" in schema_of(document.kind)["properties"]
        for layer in _layers(document.data) if layered else ():
            _check_allow(layer, report)
            for kind, name, at in _references(layer):
                if name not in names[kind] and not any(name in text for text in unparsed):
                    misplaced = (f'"{name}" is of kind {other}' for other in names if name in names[other])
                    hint = next(misplaced, "") or suggest(name, names[kind], f"no document has kind: {kind}")
                    report.add(Rule.UNKNOWN_NAME.problem(f'unknown {kind} "{name}"', at, hint=hint))
    projects = [document.data.key_at("kind") for document in documents if document.kind == "project"]
    if len(projects) > 1:
        message = "there is more than one project document"
        report.add(Rule.DUPLICATE_NAME.problem(message, *projects, hint="merge them"))


def _check_allow(layer: Map, report: Report) -> None:
    for name, at in layer["allow"].located() if isinstance(layer.get("allow"), Seq) else ():
        if isinstance(name, str) and name not in RULES:
            report.add(Rule.BAD_ALLOW.problem(f'unknown rule "{name}"', at, hint=suggest(name, FINDINGS)))
        elif isinstance(name, str) and name not in FINDINGS:
            hint = "it silences only findings about vLLM and the deployment; fix that problem instead"
            report.add(Rule.BAD_ALLOW.problem(f'allow cannot silence "{name}"', at, hint=hint))


def _layers(data: Any) -> Iterator[Map]:
    """Yield a document's own mapping and each layer inside it: nodes, recordings and matrix options."""
    if isinstance(data, Map):
        yield data
        included = (option for rule in _members(data.get("include")) for option in _members(rule))
        for holder in (data.get("nodes"), data.get("recordings"), *_members(data.get("matrix")), *included):
            for inner in holder.values() if isinstance(holder, Map) else ():
                yield from _layers(inner)


def _members(data: Any) -> list[Any]:
    return list(data.values()) if isinstance(data, Map) else data if isinstance(data, Seq) else []


def _references(layer: Map) -> Iterator[tuple[str, str, Position]]:
    if isinstance(layer.get("base"), str):
        yield "base", layer["base"], layer.value_at("base")
    kernels = layer.get("kernels")
    holder, key = (kernels, "set") if isinstance(kernels, Map) else (layer, "kernels")
    if isinstance(holder.get(key), str):
        yield "kernels", holder[key], holder.value_at(key)
    for key in "overlays", "warmup", "warmup+", "warmup-":
        kind = "overlay" if key == "overlays" else "warmup"
        if isinstance(layer.get(key), Seq):
            yield from ((kind, name, at) for name, at in layer[key].located() if isinstance(name, str))
