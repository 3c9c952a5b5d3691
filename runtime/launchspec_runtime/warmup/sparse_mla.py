"""Adapters that launch vLLM's three sparse-MLA metadata functions on small tensors of the model's shapes.

An adapter's keyword parameters are the parameters of a table's cases.
"""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Sequence
from typing import Any, Literal

from launchspec_runtime.warmup.model import Model
from launchspec_runtime.warmup.names import find, release_of
from launchspec_runtime.warmup.table import WarmupError

# Where each function is, newest release first.
PREFILL_METADATA = ("vllm.v1.attention.backends.mla.sparse_swa:_compute_prefill_metadata_kernel",)
CHUNK_METADATA = ("vllm.v1.attention.backends.mla.indexer:build_prefill_chunk_metadata",)
COMBINE_INDICES = (
    "vllm.models.deepseek_v4.common.ops.cache_utils:combine_topk_swa_indices",
    "vllm.v1.attention.ops.deepseek_v4_ops.cache_utils:combine_topk_swa_indices",
)


def prefill_metadata(model: Model, *, tokens: int, default_window: int, prefills: int, decodes: int) -> None:
    tokens, window = model.tokens(tokens), model.sliding_window or default_window
    query_lengths = [1] * decodes + [tokens] * prefills
    _call(
        PREFILL_METADATA,
        grid=(1,),
        prefill_gather_lens_ptr=_tensor([0] * prefills, model.device),
        seq_lens_ptr=_tensor([1] * decodes + [window + tokens] * prefills, model.device),
        query_start_loc_ptr=_tensor([0, *itertools.accumulate(query_lengths)], model.device),
        num_prefills=prefills,
        num_decodes=decodes,
        window_size=window,
        BLOCK_SIZE=1 << (prefills - 1).bit_length(),
    )


def chunk_metadata(
    model: Model,
    *,
    tokens: int,
    ratio: int,
    offset: Literal["none", "lengths"],
    skip_first: int,
    skip_last: int,
) -> None:
    tokens = model.tokens(tokens)
    starts = [0, tokens, 2 * tokens]
    uncompressed = [2 * ratio + tokens, 3 * ratio + tokens]
    compressed = [length // ratio for length in uncompressed]
    _call(
        CHUNK_METADATA,
        start_idx=0,
        end_idx=2,
        query_start_loc=_tensor(starts, model.device),
        query_start_loc_cpu=_tensor(starts, "cpu"),
        uncompressed_seq_lens=_tensor(uncompressed, model.device, offset == "lengths"),
        compressed_seq_lens=_tensor(compressed, model.device),
        compressed_seq_lens_cpu=_tensor(compressed, "cpu"),
        block_table=_tensor([0] * 2 * max(compressed), model.device).view(2, -1),
        compress_ratio=ratio,
        query_slice=slice(skip_first, 2 * tokens - skip_last),
    )


def combine_indices(
    model: Model,
    *,
    tokens: int,
    default_window: int,
    ratio: int,
    topk: int,
    width: int,
    offset: Literal["none", "lengths", "all"],
    m: Literal["sequence", "width"],
    n: int,
) -> None:
    import torch

    tokens, window = model.tokens(tokens), model.sliding_window or default_window
    length = window + tokens
    row = torch.arange(width, device="cpu") if topk else torch.full((width,), -1, device="cpu")
    _call(
        COMBINE_INDICES,
        topk_indices=_tensor(row.repeat(tokens), model.device, offset == "all").view(tokens, width),
        query_start_loc=_tensor([0, tokens], model.device, offset != "none"),
        seq_lens=_tensor([length], model.device, offset != "none"),
        gather_lens=_tensor([length - 1], model.device, offset == "all"),
        window_size=window,
        compress_ratio=ratio,
        topk=topk,
        M=length if m == "sequence" else width,
        N=n,
    )


def _tensor(values: Any, device: Any, offset: bool = False) -> Any:
    """Return the values as an int32 tensor. With `offset`, its address is not a multiple of 16."""
    import torch

    storage = torch.empty(len(values) + offset, dtype=torch.int32, device=device)
    return storage[int(offset) :].copy_(torch.as_tensor(values, dtype=torch.int32, device="cpu"))


def _call(references: Sequence[str], grid: tuple[int, ...] | None = None, **arguments: Any) -> None:
    reference, function = _locate(references)
    if grid is not None and not hasattr(function, "fn"):
        raise WarmupError(f"{reference} is not a Triton kernel{release_of(reference)}")
    try:
        inspect.signature(function if grid is None else function.fn).bind(**arguments)
    except TypeError as error:
        raise WarmupError(f"{reference} has another signature{release_of(reference)}: {error}") from None
    (function if grid is None else function[grid])(**arguments)


def _locate(references: Sequence[str]) -> tuple[str, Any]:
    reasons = []
    for reference in references:
        try:
            return reference, find(reference)
        except WarmupError as error:
            reasons.append(str(error))
    raise WarmupError(f"cannot find {references[0].partition(':')[2]}: {'; '.join(reasons)}")
