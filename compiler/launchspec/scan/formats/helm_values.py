"""The Helm values of production-stack. Those of llm-d hold containers, which `kubernetes.py` reads."""

from __future__ import annotations

from launchspec.base.rules import Rule
from launchspec.scan.formats import kubernetes
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.references import environment_of
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Traced
from launchspec.shell.words import Item

# The keys of a model, and of its vllmConfig, that the chart turns into flags.
_SWITCHES = {"enableLoRA": "--enable-lora", "enableTool": "--enable-auto-tool-choice"}
_VALUE_FLAGS = {
    "toolCallParser": "--tool-call-parser",
    "maxModelLen": "--max-model-len",
    "dtype": "--dtype",
    "tensorParallelSize": "--tensor-parallel-size",
    "maxNumSeqs": "--max-num-seqs",
    "gpuMemoryUtilization": "--gpu-memory-utilization",
    "maxLoras": "--max-loras",
    "runner": "--runner",
    "convert": "--convert",
}


def matches(clues: Clues) -> bool:
    return "servingEngineSpec" in clues.document.source.text and bool(_engine_specs(clues.document))


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    for values in _engine_specs(content):
        _follow_models(search, values, outer)
    kubernetes.find(search, content, outer)


def _engine_specs(document: YamlNode) -> list[YamlNode]:
    return [node for path, node in document.walk() if path[-1:] == ("servingEngineSpec",)]


def _follow_models(search: Search, values: YamlNode, outer: FoundStart) -> None:
    for model in values.get("modelSpec").items():
        url, config = model.get("modelURL"), model.get("vllmConfig")
        if not url and not config:
            continue
        words: list[Traced] = [url.text] if url else []
        for key, node in (model.entries() | config.entries()).items():
            if key in _SWITCHES and node.data is True:
                words.append(node.key.with_text(_SWITCHES[key]))
            elif key in _VALUE_FLAGS and node:
                words += node.key.with_text(_VALUE_FLAGS[key]), node.text
                if type(node.data) is int and node.data >= 10**6:
                    message = "Helm writes a number of a million or more with an exponent, which vLLM refuses"
                    hint = f'write "{node.data}"'
                    search.problems.append(Rule.REFUSED_VALUE.problem(message, node.text.at, hint=hint))
        name, tag = model.get("repository"), model.get("tag")
        start = outer._replace(
            kind="Helm values",
            at=(url or config).key.at,
            words=[*words, *config.get("extraArgs").words()],
            env=environment_of(model.get("env").items(), search),
            image=name.text + ":" + tag.text if name else None,
            partial=outer.partial or not url,
        )
        gpus = model.get("requestGPU")
        if gpus and gpus.data and start.image and not (model.get("raySpec") or model.get("resources")):
            # The chart gives the container its shared memory and its volumes.
            given = {
                "image": start.image.parts,
                "gpus": gpus.text.parts,
                "ipc": ("host",),
                "volumes_from": [("chart",)],
            }
            start = start._replace(container={key: Item(data, gpus.text.at) for key, data in given.items()})
        search.starts.append(start)
