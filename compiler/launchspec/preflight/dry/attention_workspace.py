"""Estimate the workspace that FlashAttention 3 allocates when it splits a batch's context between blocks.

It is largest when many short prompts share a step with a long context, which vLLM's warmup never tries.
The choice of splits follows get_num_splits in hopper/flash_api.cpp of vllm-project/flash-attention.
"""

from __future__ import annotations

from math import ceil
from typing import Any

from .gpu import GPU

_TILE = 128  # queries and keys in a block, for the usual head sizes
_MAX_SPLITS = 128
_MAX_SEQUENCES = 992  # with more, it does not split a batch of unequal lengths
_FLOAT = 4


class _Largest:
    """The call with the most memory in use, counting its workspace."""

    live = 0
    workspace = 0

    def reset(self) -> None:
        self.live = self.workspace = 0


LARGEST = _Largest()


def note_call(given: dict[str, Any]) -> None:
    """Record a call of the kernel, given its arguments by name."""
    query, starts = given["q"], given["cu_seqlens_q"]
    # vLLM fixes the splits for any batch that is small enough for a CUDA graph, even if none runs it.
    fixed = given["num_splits"]
    if starts is None or (not fixed and len(starts) - 1 > _MAX_SEQUENCES):
        return
    tokens, heads, _ = query.shape
    kv_heads, value_size = given["v"].shape[-2:]
    keys, window = given["max_seqlen_k"], given["window_size_left"]
    keys = min(keys, window + 1 + _TILE) if window >= 0 else keys
    blocks = kv_heads * ceil(given["max_seqlen_q"] * heads / kv_heads / _TILE)
    splits = fixed or _splits(blocks, ceil(keys / _TILE), GPU.fact("multiprocessors"))
    workspace = splits * heads * tokens * (value_size + 1) * _FLOAT if splits > 1 else 0
    # Its size then changes with every batch, and so the allocator's blocks fragment.
    workspace *= 2 if fixed else 1
    if GPU.live + workspace > LARGEST.live + LARGEST.workspace:
        LARGEST.live, LARGEST.workspace = GPU.live, workspace


def _splits(blocks: int, key_blocks: int, multiprocessors: int) -> int:
    """Return the fewest splits that keep the multiprocessors almost as busy as any number would."""
    if not 0 < blocks < 0.8 * multiprocessors or key_blocks <= 4:
        return 1
    waves = [blocks * splits / multiprocessors for splits in range(1, min(_MAX_SPLITS, key_blocks) + 1)]
    busy = [wave / ceil(wave) for wave in waves]
    enough = 0.85 * max(busy)
    return next(splits for splits, share in enumerate(busy, 1) if share >= enough)
