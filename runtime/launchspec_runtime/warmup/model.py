"""The served model's properties that warmup needs, and their lookup in a vLLM worker."""

from __future__ import annotations

from typing import Any, NamedTuple


class Model(NamedTuple):
    backends: tuple[str, ...] = ()
    max_num_batched_tokens: int | None = None
    sliding_window: int | None = None
    pooling: bool = False
    device: Any = None

    def generates(self) -> bool:
        return not self.pooling and (self.max_num_batched_tokens is None or self.max_num_batched_tokens > 0)

    def tokens(self, limit: int) -> int:
        return limit if self.max_num_batched_tokens is None else min(limit, self.max_num_batched_tokens)


def model_of(worker: Any) -> Model:
    runner = worker.model_runner
    names = (
        _backend_name(group) for groups in getattr(runner, "attn_groups", None) or () for group in groups
    )
    return Model(
        backends=tuple(name for name in names if name is not None),
        max_num_batched_tokens=worker.vllm_config.scheduler_config.max_num_batched_tokens,
        sliding_window=getattr(worker.vllm_config.model_config.hf_config, "sliding_window", None),
        pooling=runner.is_pooling_model,
        device=runner.device,
    )


def _backend_name(group: Any) -> str | None:
    try:
        return str(group.backend.get_name())
    except (AttributeError, NotImplementedError):
        return None
