"""The starts that production-stack's Helm values make. llm-d's hold containers, which `pods.py` reads."""

from __future__ import annotations

from launchspec.scan.formats.kubernetes import environment_of
from launchspec.scan.model import FoundStart, Search
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Traced

# The keys of a model, and of its vllmConfig, that the chart turns into flags.
_SWITCHES = {"enableLoRA": "--enable-lora", "enableTool": "--enable-auto-tool-choice"}
_VALUES = {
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


def follow_production_stack(search: Search, values: YamlNode, outer: FoundStart) -> None:
    for model in values.get("modelSpec").items():
        url, config = model.get("modelURL"), model.get("vllmConfig")
        if not url and not config:
            continue
        words: list[Traced] = [url.text] if url else []
        for key, node in (model.entries() | config.entries()).items():
            if key in _SWITCHES and node.data is True:
                words.append(node.key.with_text(_SWITCHES[key]))
            elif key in _VALUES and node:
                words += node.key.with_text(_VALUES[key]), node.text
        name, tag = model.get("repository"), model.get("tag")
        start = outer._replace(
            kind="Helm values",
            at=(url or config).key.at,
            words=[*words, *config.get("extraArgs").words()],
            env=environment_of(model.get("env").items(), search),
            image=name.text + ":" + tag.text if name else None,
            partial=outer.partial or not url,
        )
        search.starts.append(start)
