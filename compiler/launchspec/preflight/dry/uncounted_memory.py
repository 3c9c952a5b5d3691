"""The GPU memory that a dry start cannot count, as ranges from real starts. See docs/guide/preflight.md."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from .gpu import GIB, GPU
from .notes import NOTES

Range = tuple[int, int]  # the least and the most
LEAST, MOST = 0, 1

# In GiB.
_ALONE = -0.25, 1.0
_SEVERAL = 0.0, 1.25
_SWITCHED = 1.5, 2.75
_SWITCHED_AT_START = 1.5
_GRAPHS = 0.25, 1.95
_FRAGMENTS_FROM = 1.25
_PASSED_OVER = 1.0  # more at most, where an encoder or a workspace was not counted


class Unseen(NamedTuple):
    outside: Range  # outside torch's tensors, such as NCCL's buffers, and the dry start's own error
    graphs: Range
    at_start: int  # what NCCL has taken before vLLM first looks, which its share does not cover


def _gib(least: float, most: float) -> Range:
    return int(least * GIB), int(most * GIB)


def unseen_of(config: Any) -> Unseen:
    parallel = config.parallel_config
    # Pipeline stages only send and receive, which takes no buffers to speak of.
    reduces = parallel.world_size_across_dp > parallel.pipeline_parallel_size
    on_nvswitch = GPU.capability[0] in (9, 10) and not re.search("PCIe|NVL", GPU.fact("device_name"))
    least, most = _SWITCHED if reduces and on_nvswitch else _SEVERAL if reduces else _ALONE
    outside = _gib(least, most + _PASSED_OVER * (NOTES.encoder_left_out or NOTES.passed_over))
    at_start = int(_SWITCHED_AT_START * GIB) if reduces and on_nvswitch else 0
    if config.model_config.enforce_eager or config.compilation_config.cudagraph_mode.name == "NONE":
        return Unseen(outside, (0, 0), at_start)
    # A small card runs small models and batches, whose graphs are smaller.
    return Unseen(outside, _gib(_GRAPHS[0], min(_GRAPHS[1], 0.3 + 0.035 * GPU.total / GIB)), at_start)


def lost_to_fragments(transient: int) -> int:
    """The most that torch's allocator holds and cannot use, where a batch's tensors come and go."""
    return max(0, transient - int(_FRAGMENTS_FROM * GIB))
