"""Calls, before traffic, the functions that vLLM leaves to torch.compile until a request needs them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from launchspec_runtime.startup import recorded
from launchspec_runtime.warmup.names import find
from launchspec_runtime.warmup.table import Table


def _gather_logprobs(worker: Any) -> None:
    import torch

    words, device = worker.vllm_config.model_config.get_vocab_size(), worker.model_runner.device
    with torch.inference_mode():
        logprobs = torch.zeros(2, words, dtype=torch.float32, device=device)
        tokens = torch.zeros(2, dtype=torch.int64, device=device)
        find("vllm.v1.sample.sampler:Sampler.gather_logprobs")(logprobs, 1, tokens)


# By the name of a compiled function: what reaches it as a request does.
CALLERS: dict[str, Callable[[Any], None]] = {"batched_count_greater_than": _gather_logprobs}


def warm(worker: Any, tables: Iterable[Table]) -> None:
    names = {name for facts in recorded.of_tables(tables) for name in facts.get("torch-compiled", ())}
    for name in sorted(names & CALLERS.keys()):
        CALLERS[name](worker)
