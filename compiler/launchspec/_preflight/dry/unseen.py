"""The GPU memory that a dry start cannot count, as ranges from real starts. docs/preflight.md has the method."""

from __future__ import annotations

from typing import Any, NamedTuple

from .gpu import GIB, GPU
from .notes import NOTES

Range = tuple[int, int]  # the least and the most
LEAST, MOST = 0, 1


class Unseen(NamedTuple):
    outside: Range  # outside torch's tensors, such as NCCL's buffers, and the dry start's own error
    graphs: Range


def _gib(least: float, most: float) -> Range:
    return int(least * GIB), int(most * GIB)


def unseen_of(config: Any) -> Unseen:
    parallel = config.parallel_config
    least, most = -0.25, 0.75
    if parallel.world_size_across_dp > 1:
        least, most = -0.25, 2.75
    if NOTES.encoder_left_out:
        most += 2
    if config.model_config.enforce_eager or not config.compilation_config.cudagraph_mode.value:
        return Unseen(_gib(least, most), (0, 0))
    return Unseen(_gib(least, most), _gib(0.1, min(2.0, 0.3 + 0.035 * GPU.total / GIB)))
