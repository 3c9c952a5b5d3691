"""Warm the functions that vLLM would otherwise compile with torch.compile on the first request."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from launchspec_runtime.startup import recorded
from launchspec_runtime.warmup.names import find
from launchspec_runtime.warmup.table import WarmupTable


def _gather_logprobs(worker: Any) -> None:
    import torch

    vocabulary, device = worker.vllm_config.model_config.get_vocab_size(), worker.model_runner.device
    with torch.inference_mode():
        logprobs = torch.zeros(2, vocabulary, dtype=torch.float32, device=device)
        tokens = torch.zeros(2, dtype=torch.int64, device=device)
        find("vllm.v1.sample.sampler:Sampler.gather_logprobs")(logprobs, 1, tokens)


# For each compiled function's name, a caller that reaches it the way a request does.
CALLERS: dict[str, Callable[[Any], None]] = {"batched_count_greater_than": _gather_logprobs}


def warm(worker: Any, tables: Iterable[WarmupTable]) -> None:
    names = {name for facts in recorded.of_tables(tables) for name in facts.get("torch-compiled", ())}
    for name in sorted(names & CALLERS.keys()):
        CALLERS[name](worker)
