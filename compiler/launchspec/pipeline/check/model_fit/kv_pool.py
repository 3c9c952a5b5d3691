"""The size of the KV pool in tokens, from the settings that decide it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from launchspec.base.late_text import literal_text
from launchspec.pipeline.check.model_fit.model_config import Model, UnknownError
from launchspec.pipeline.check.vllm.values import read_json, read_size
from launchspec.pipeline.resolve.launch.model import Value

DEFAULT_BLOCK_SIZE = 16
ASK_PREFLIGHT = "launchspec preflight has vLLM itself work it out"
_BYTES = {"float16": 2, "half": 2, "bfloat16": 2, "float": 4, "float32": 4}
_BYTES |= {"fp8": 1, "fp8_e4m3": 1, "fp8_e5m2": 1, "fp8_inc": 1}
# These keep no cache of their own.
_DRAFTS_FROM_TEXT = ("ngram", "ngram_gpu", "suffix")


class Pool(NamedTuple):
    """A launch's KV pool on each GPU. Where `tokens` is None, `unknown` says why."""

    tokens: int | None
    bytes_per_token: float | None
    unknown: str = ""

    def __str__(self) -> str:
        text = f"unknown, since {self.unknown}" if self.tokens is None else f"{self.tokens:,} tokens"
        return (
            f"{text} ({self.bytes_per_token:,} bytes a token on each GPU)" if self.bytes_per_token else text
        )

    def to_json(self) -> dict[str, object]:
        return {
            "tokens": self.tokens,
            "bytes_per_token": self.bytes_per_token,
            "unknown": self.unknown or None,
        }


class Inputs:
    """Flags by their full names, and variables. Reading one that is not known yet raises UnknownError."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        self.values = values

    def text(self, name: str, default: str = "") -> str:
        if name not in self.values:
            return default
        text = literal_text(self.values[name].parts)
        if text is None:
            raise UnknownError(f"{name} is decided at start")
        return default if text in ("", "None") else text

    def count(self, name: str, default: int = 0) -> int:
        text = self.text(name)
        number = read_size(text) if text else default
        if number is None or number >= 2**63 or (text and number < 1):
            raise UnknownError(f"{name} is not a positive number")
        return number

    def is_on(self, name: str) -> bool:
        return self.text(name).strip().lower() in ("1", "true")

    def mapping(self, name: str) -> dict[str, Any]:
        try:
            data = read_json(self.text(name, "{}"))
        except ValueError:
            data = None
        if not isinstance(data, dict):
            raise UnknownError(f"{name} is not a JSON object")
        return data


def size_pool(model: Model, inputs: Inputs, measured: float | None) -> Pool:
    per_token, why = measured, ""
    try:
        per_token = measured or _bytes_per_token(model, inputs)
    except UnknownError as error:
        why = str(error)
    try:
        block = inputs.count("block-size", DEFAULT_BLOCK_SIZE)
        if blocks := inputs.count("num-gpu-blocks-override"):
            # A measured figure says nothing of how a hybrid model's layers share blocks.
            _bytes_per_token(model, inputs)
            if not inputs.count("block-size"):
                raise UnknownError("num-gpu-blocks-override is set but block-size is not")
            return Pool(blocks * block, per_token)
        if not per_token:
            raise UnknownError(why)
        if not (size := inputs.count("kv-cache-memory-bytes")):
            raise UnknownError("without kv-cache-memory-bytes it gets whatever memory is left")
        return Pool(int(size // (per_token * block)) * block, per_token)
    except UnknownError as error:
        return Pool(None, per_token, str(error))


def _bytes_per_token(model: Model, inputs: Inputs) -> int:
    numbers = model.cached_numbers(
        inputs.count("tensor-parallel-size", 1), inputs.count("pipeline-parallel-size", 1)
    )
    for name in "decode-context-parallel-size", "prefill-context-parallel-size":
        if inputs.count(name, 1) > 1:
            raise UnknownError(f"{name} spreads a request's cache over GPUs")
    for name in (
        "kv-cache-dtype-skip-layers",
        "VLLM_PP_LAYER_PARTITION",
        "spec-method",
        "spec-model",
        "config",
    ):
        if inputs.text(name):
            raise UnknownError(f"{name} may change what the cache holds")
    if model.latent and inputs.is_on("VLLM_MLA_DISABLE"):
        raise UnknownError("VLLM_MLA_DISABLE changes what the cache holds")
    draft = inputs.mapping("speculative-config")
    if draft and draft.get("method") not in _DRAFTS_FROM_TEXT:
        raise UnknownError("the draft model keeps a cache too")
    dtype = inputs.text("kv-cache-dtype", "auto")
    if dtype == "auto":
        if model.may_quantize_cache:
            raise UnknownError("the checkpoint may choose the cache's dtype, and kv-cache-dtype is not set")
        # On a GPU, auto gives 16 bits, also for a float32 checkpoint.
        dtype = inputs.text("dtype", "auto").replace("auto", "bfloat16")
    if dtype not in _BYTES:
        raise UnknownError(f'launchspec cannot compute the size of the cache dtype "{dtype}"')
    return numbers * _BYTES[dtype]
