"""Send an engine the requests that every launch must answer: the longest, the most, and each kind."""

from __future__ import annotations

import itertools
import time
from typing import Any

from vllm.pooling_params import PoolingParams
from vllm.sampling_params import SamplingParams
from vllm.v1.engine import EngineCoreRequest

from ..notes import NOTES
from ..verdicts import sending
from .runner_values import TOKEN
from .running_engine import RunningEngine

_GREEDY = {"temperature": 0.0}
_RANDOM = {"temperature": 0.7, "top_p": 0.9, "top_k": 20}
_PENALTIES = {"presence_penalty": 0.5, "frequency_penalty": 0.5, "repetition_penalty": 1.1}
_OTHER_SAMPLING = _GREEDY, {"logprobs": 1, **_PENALTIES}, {"seed": 0, **_RANDOM}
_SHORT = 8  # tokens in a prompt whose length does not matter
_DECODED = 512  # the longest prompt that a decode kernel takes
_FULL_CONTEXT = "a prompt of the full context"

_numbers = itertools.count()


def send_ordinary_requests(engine: RunningEngine) -> None:
    model, tasks = engine.config.model_config, engine.core.get_supported_tasks()
    media = model.multimodal_config
    if (
        model.is_encoder_decoder
        or getattr(model, "is_diffusion", False)
        or getattr(engine.config, "is_mm_encoder_only", media and media.mm_encoder_only)
    ):
        NOTES.skipped.add(f"{_FULL_CONTEXT} and a full batch, since this model does not just continue a text")
    elif model.runner_type == "pooling":
        _pool(engine, tasks)
    elif "generate" in tasks:
        _generate(engine)


def _generate(engine: RunningEngine) -> None:
    config = engine.config
    context = config.model_config.max_model_len
    # The last step of a request that has drafts verifies none, so it needs room for one that does.
    new_tokens = min(context - 1, 2 + (config.speculative_config is not None) * 2)
    sequences, tokens = _batch_limits(config)
    with sending("a batch with penalties, logprobs and a seed"):
        allowed = filter(None, (_sampling(config, new_tokens, **options) for options in _OTHER_SAMPLING))
        engine.add(_request(min(_SHORT, context - new_tokens), one) for one in allowed)
        engine.step(2)
        engine.clear()
    with sending(_FULL_CONTEXT):
        greedy = _sampling(config, new_tokens, **_GREEDY) or _sampling(config, new_tokens, **_RANDOM)
        [long] = engine.add([_request(context - new_tokens, greedy)])
        engine.step_until(lambda: long.num_computed_tokens >= long.num_prompt_tokens or long.num_preemptions)
        if long.num_computed_tokens < long.num_prompt_tokens:
            NOTES.skipped.add(f"{_FULL_CONTEXT}, for which vLLM's scheduler found no room in the KV pool")
            engine.clear()
        engine.step(new_tokens - 2)
    # Half of the batch arrives during the long request's last step, and the rest one step later.
    random = _sampling(config, context, **_RANDOM)
    early, longest = sequences // 2, max(1, context - 4)
    with sending(f"{_FULL_CONTEXT}, beside short ones"):
        engine.add(_request(length, random) for length in _lengths(early, tokens - 1, longest))
        engine.step(1)
    with sending("a full batch"):
        engine.core.abort_requests([long.request_id])
        engine.add(
            _request(length, random) for length in _lengths(sequences - early, tokens - early, longest)
        )
        engine.step(2 + (config.speculative_config is not None))
        engine.clear()
    if config.model_config.use_mla:
        # A latent model's decode kernel takes short prompts too, and needs the most memory for them.
        short = min(
            config.compilation_config.max_cudagraph_capture_size or _DECODED, _DECODED, longest, tokens
        )
        with sending("a short prompt beside a long one"):
            engine.add(_request(length, random) for length in (short, min(longest, tokens - short)) if length)
            engine.step(1)
            engine.clear()


def _pool(engine: RunningEngine, tasks: tuple[str, ...]) -> None:
    config = engine.config
    model = config.model_config
    parameters = PoolingParams(task=model.get_pooling_task(tasks))
    if parameters.task in (None, "plugin"):
        NOTES.skipped.add(f"{_FULL_CONTEXT} and a full batch, since this model's requests come from a plugin")
        return
    with sending(_FULL_CONTEXT):
        parameters.verify(model)
        # With chunked prefill the scheduler may keep a position free for a token that never comes.
        longest = model.max_model_len - bool(config.scheduler_config.enable_chunked_prefill)
        [long] = engine.add([_request(longest, parameters)])
        engine.step_until(lambda: bool(long.num_preemptions))
        engine.clear()
    with sending("a full batch"):
        engine.add(_request(length, parameters) for length in _lengths(*_batch_limits(config), longest))
        engine.step(1)
        engine.clear()


def _batch_limits(config: Any) -> tuple[int, int]:
    """Return the most requests and the most tokens in one step."""
    scheduler = config.scheduler_config
    return min(scheduler.max_num_seqs, scheduler.max_num_batched_tokens), scheduler.max_num_batched_tokens


def _lengths(count: int, tokens: int, longest: int) -> list[int]:
    """Share the tokens between this many prompts."""
    return [min(longest, (tokens + index) // count) for index in range(count)]


def _sampling(config: Any, max_tokens: int, **options: Any) -> Any:
    """Return sampling parameters, or None if the API server would turn them away."""
    parameters = SamplingParams(max_tokens=max_tokens, ignore_eos=True, **options)
    model = config.model_config
    if getattr(model, "return_sampling_mask", False) and not (
        parameters.temperature and parameters.top_k > 0
    ):
        return None
    try:
        parameters.verify(model, config.speculative_config, config.structured_outputs_config, None)
    except Exception:
        return None
    return parameters


def _request(length: int, parameters: Any) -> Any:
    name, pools = f"ordinary-{next(_numbers)}", isinstance(parameters, PoolingParams)
    return EngineCoreRequest(
        request_id=name,
        prompt_token_ids=[TOKEN] * length,
        mm_features=None,
        sampling_params=None if pools else parameters,
        pooling_params=parameters if pools else None,
        arrival_time=time.time(),
        lora_request=None,
        cache_salt=name,  # so that no prompt is found in the prefix cache
        data_parallel_rank=None,
    )
