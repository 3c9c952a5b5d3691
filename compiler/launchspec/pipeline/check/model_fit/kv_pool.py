"""Compute the size of the KV pool in tokens, from a launch's flags and its model's config."""

from __future__ import annotations

from typing import NamedTuple

from launchspec.pipeline.check.model_fit.model_config import Model
from launchspec.pipeline.resolve.launch.serve_flags import ServeFlags, UnknownValueError

DEFAULT_BLOCK_SIZE = 16
ASK_PREFLIGHT = "launchspec preflight has vLLM itself work it out"
_BYTES = {"float16": 2, "half": 2, "bfloat16": 2, "float": 4, "float32": 4}
_BYTES |= {"fp8": 1, "fp8_e4m3": 1, "fp8_e5m2": 1, "fp8_inc": 1}
# These speculative methods keep no cache of their own.
_DRAFTS_FROM_TEXT = ("ngram", "ngram_gpu", "suffix")
_CHANGE_CACHE = "kv-cache-dtype-skip-layers", "VLLM_PP_LAYER_PARTITION", "spec-method", "spec-model", "config"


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
        return self._asdict() | {"unknown": self.unknown or None}


def size_pool(model: Model, flags: ServeFlags, measured: float | None) -> Pool:
    """Compute the pool. `measured` is the spec's kv-bytes-per-token, which replaces the formula."""
    per_token, reason = measured, ""
    try:
        per_token = measured or _bytes_per_token(model, flags)
    except UnknownValueError as error:
        reason = str(error)
    try:
        block = flags.size("block-size", DEFAULT_BLOCK_SIZE)
        if blocks := flags.size("num-gpu-blocks-override"):
            # A measured figure says nothing of how a hybrid model shares blocks. This raises for one.
            _bytes_per_token(model, flags)
            if not flags.size("block-size"):
                raise UnknownValueError("num-gpu-blocks-override is set but block-size is not")
            return Pool(blocks * block, per_token)
        if not per_token:
            raise UnknownValueError(reason)
        if not (size := flags.size("kv-cache-memory-bytes")):
            raise UnknownValueError("without kv-cache-memory-bytes it gets whatever memory is left")
        return Pool(int(size // (per_token * block)) * block, per_token)
    except UnknownValueError as error:
        return Pool(None, per_token, str(error))


def _bytes_per_token(model: Model, flags: ServeFlags) -> int:
    numbers = model.cached_numbers(
        flags.size("tensor-parallel-size", 1), flags.size("pipeline-parallel-size", 1)
    )
    for name in "decode-context-parallel-size", "prefill-context-parallel-size":
        if flags.size(name, 1) > 1:
            raise UnknownValueError(f"{name} spreads a request's cache over GPUs")
    for name in _CHANGE_CACHE:
        if flags.text(name):
            raise UnknownValueError(f"{name} may change what the cache holds")
    if model.latent and flags.is_true("VLLM_MLA_DISABLE"):
        raise UnknownValueError("VLLM_MLA_DISABLE changes what the cache holds")
    draft = flags.mapping("speculative-config")
    if draft and draft.get("method") not in _DRAFTS_FROM_TEXT:
        raise UnknownValueError("the draft model keeps a cache too")
    dtype = flags.text("kv-cache-dtype", "auto")
    if dtype == "auto":
        if model.may_quantize_cache:
            raise UnknownValueError(
                "the checkpoint may choose the cache's dtype, and kv-cache-dtype is not set"
            )
        # On a GPU, auto gives 16 bits, also for a float32 checkpoint.
        dtype = flags.text("dtype", "auto").replace("auto", "bfloat16")
    if dtype not in _BYTES:
        raise UnknownValueError(f'launchspec cannot compute the size of the cache dtype "{dtype}"')
    return numbers * _BYTES[dtype]
