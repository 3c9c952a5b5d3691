"""The lines of a launch's specs that one of vLLM's messages concerns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from launchspec.base.problems import Position
from launchspec.base.yaml_tree import map_leaves
from launchspec.pipeline.resolve.launch.evaluate import Evaluated
from launchspec.pipeline.resolve.launch.model import Launch, Value
from launchspec.pipeline.resolve.launch.serve_flags import ServeFlags
from launchspec.preflight.dry_input import catalog_of
from launchspec.preflight.outcome import Outcome

_MOST_PLACES = 3
_COMMON = ("all", "any", "auto", "cpu", "cuda", "full", "gpu", "main", "none", "off", "vllm")
# vLLM's other words for a flag.
_ALSO = {
    "tensor-parallel-size": r"tensor parallel\w*|tp size|world size|not divisible",
    "pipeline-parallel-size": r"pipeline parallel\w*|pp size|world size",
    "data-parallel-size": r"data parallel\w*|dp size",
    "decode-context-parallel-size": r"decode context parallel\w*|dcp",
    "max-model-len": r"max seq len",
    "kv-cache-dtype": r"fp8 kv cache",
    "kv-cache-memory-bytes": r"kv pool|available kv cache memory",
    "num-gpu-blocks-override": r"kv pool|available kv cache memory",
    "kv-transfer-config": r"connector|hybrid kv cache manager",
    "speculative-config": r"speculative|draft",
    "model-loader-extra-config": r"extra config",
    "enable-lora": r"lora",
    "attention-backend": r"selected backend",
}


def places_of(launch: Launch, values: Evaluated, outcome: Outcome, cured_by: Iterable[str]) -> list[Position]:
    """First the flags whose change got it through, then what the message names, and else the model."""
    serve = ServeFlags.of(values.serve, catalog_of(launch))
    serve.pop("model", None)
    found = [serve[flag].at for flag in cured_by if flag in serve]
    if outcome.verdict != "unknown":
        found += (
            at for _, at in sorted(_mentions(outcome.reason, serve | values.env), key=lambda hit: hit[0])
        )
    if not found:
        found.append(values.serve["model"].at if "model" in values.serve else launch.at)
    if launch.gpu and outcome.verdict != "unknown" and re.search(r"\bmemory\b|GPUs?\b", outcome.reason):
        found = [*list(dict.fromkeys(found))[: _MOST_PLACES - 1], launch.gpu.at]
    return list(dict.fromkeys(found))[:_MOST_PLACES]


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text.lower()).strip()


def _mentions(message: str, settings: Mapping[str, Value]) -> Iterator[tuple[int, Position]]:
    """Each setting whose name or value is in the message, with how early."""
    text = _plain(message)
    for name, value in settings.items():
        words = [_plain(name), *([_ALSO[name]] if name in _ALSO else ()), *_telling_words(value)]
        if hit := re.search(rf"\b(?:{'|'.join(words)})\b", text):
            yield hit.start(), value.at


def _telling_words(value: Value) -> list[str]:
    leaves: list[object] = []
    map_leaves(value.data, leaves.append)
    words = (_plain(leaf) for leaf in leaves if isinstance(leaf, str))
    return [word for word in words if len(word) > 2 and not word.isdigit() and word not in _COMMON]
