"""Run one dry start, from the arguments to the answers to its first requests."""

from __future__ import annotations

import traceback
from typing import Any

from vllm.platforms import current_platform

from . import collectives, connectors, missing_files, skip_compile
from .capacity import Capacity
from .forks import Fork, exit_now
from .kernels.step import begin_kernel_checks
from .made_up import MADE_UP
from .memory_budget import is_extensible
from .notes import NOTES
from .ranks import Ranks
from .requests.executor import PoolSteps, start_engine
from .requests.ordinary import send_ordinary_requests
from .serve_arguments import Serve
from .serve_command import engine_config
from .server.step import serve_requests
from .server.surroundings import replace_harmony_vocabulary
from .uncounted_memory import LEAST, MOST
from .verdicts import Failure, failure_of

Result = dict[str, Any]


class _Done(BaseException):
    """The fork has its pool, and leaves the rest to the original."""


def _limits_of(config: Any) -> dict[str, float | None]:
    """Return the values that vLLM has given the flags that decide memory. None means that one has no use."""
    model, scheduler, cache = config.model_config, config.scheduler_config, config.cache_config
    media = model.multimodal_config
    has_optional_encoder = media and model.runner_type == "generate" and not model.is_encoder_decoder
    return {
        "max-model-len": model.max_model_len,
        "max-num-seqs": scheduler.max_num_seqs,
        "max-num-batched-tokens": scheduler.max_num_batched_tokens,
        "gpu-memory-utilization": cache.gpu_memory_utilization,
        "kv-cache-memory-bytes": cache.kv_cache_memory_bytes,
        "max-cudagraph-capture-size": config.compilation_config.max_cudagraph_capture_size,
        "enforce-eager": model.enforce_eager,
        "language-model-only": media.language_model_only if has_optional_encoder else None,
    }


def _heads_of(model: Any) -> tuple[int, int]:
    cached = 1 if model.use_mla else model.get_total_num_kv_heads()
    return model.model_arch_config.total_num_attention_heads, cached


class DryStart:
    """The pool is sized twice: in a fork with the most uncounted memory, and then with the least."""

    def __init__(self, serve: Serve, job: dict[str, Any]) -> None:
        self._serve = serve
        self._job = job
        self._capacity = Capacity()
        self._config: Any = None
        self._limits: dict[str, float | None] = {}
        self._ranks: Ranks | None = None
        self._fork: Fork | None = None
        self._pool_is_made_up = False
        self._result_with_most: Result | None = None

    def run(self) -> Result:
        MADE_UP.integer_stages.clear()  # what vLLM read as it was imported is no argument's value
        failure = None
        try:
            self._start()
        except _Done:
            pass
        except BaseException as error:
            traceback.print_exc()
            failure = failure_of(error)
        if failure and self._pool_is_made_up and failure.stage in ("pool", "scheduler"):
            NOTES.skipped.add("the KV pool and requests, which need a card of a known size")
            failure = None
        unknown = {"pool": None} if self._pool_is_made_up else {}
        summary = self._summary(failure)
        if self._fork and self._fork.inside:
            self._fork.send(summary)
            exit_now()
        by_rank = self._ranks.figures if self._ranks else []
        return {
            "least": summary,
            "most": self._result_with_most or summary,
            "figures": [figures._asdict() | unknown for figures in by_rank],
            "stages": self._config and self._config.parallel_config.pipeline_parallel_size,
            "parameters": self._ranks and self._ranks.parameters,
            **NOTES.to_answer(),
            "limits": self._limits,
            "heads": self._config and _heads_of(self._config.model_config),
        }

    def _summary(self, failure: Failure | None) -> Result:
        if failure:
            return {"refused": failure.refused, "reason": failure.reason, "stage": failure.stage}
        capacity, length = self._capacity, self._config.model_config.max_model_len
        figures = {"tokens": capacity.tokens, "concurrency": capacity.concurrency, "max_model_len": length}
        return figures | {"by_context": capacity.by_context()}

    def _start(self) -> None:
        arguments = self._serve.parse(self._job["arguments"])
        NOTES.stage = "config"
        if not current_platform.is_cuda_alike():
            raise Failure(False, "this vLLM is not built for a GPU, or is told not to use one", NOTES.stage)
        replace_harmony_vocabulary()
        missing_files.before_config(arguments, self._job)
        config = self._config = engine_config(arguments)
        self._capacity.listen()  # only now, since some releases reset logging with the config
        self._limits = _limits_of(config)
        NOTES.stage = "model"
        missing_files.before_model(config)
        skip_compile.disable_compilation()
        begin_kernel_checks(self._job, config)
        collectives.install()
        connectors.install(config)
        ranks = self._ranks = Ranks(config, self._job["sized"])
        engine = start_engine(config, ranks, PoolSteps(self._size_pool, self._warm_up, self._pool_is_ready))
        send_ordinary_requests(engine)
        if not self._job["stops_at_server"]:
            serve_requests(arguments, config, engine, self._job["tries_all_parsers"])
        try:
            ranks.call("check_requests")
        except Failure as failure:
            if "reason" not in (most := self._result_with_most or {}):
                self._result_with_most = most | self._summary(failure)

    def _size_pool(self, ranks: Ranks) -> Any:
        cache = self._config.cache_config
        self._pool_is_made_up = not (
            self._job["sized"] or cache.kv_cache_memory_bytes or cache.num_gpu_blocks_override
        )
        # An extensible pool gets its size after the warmup, which must run only once.
        return ranks.call("assume", (LEAST if is_extensible(self._config) else self._each_end(ranks),))

    def _warm_up(self, ranks: Ranks) -> Any:
        if not self._in_fork:
            ranks.call("warm_up")
        return ranks.call("warmup_result", (self._each_end(ranks) if is_extensible(self._config) else LEAST,))

    def _each_end(self, ranks: Ranks) -> int:
        """Return MOST in a fork, and LEAST once that has ended."""
        if not self._job["sized"]:
            return LEAST
        ranks.branch()
        self._fork = Fork()
        if self._fork.inside:
            return MOST
        self._result_with_most = self._fork.receive()
        ranks.unbranch()
        return LEAST

    def _pool_is_ready(self) -> None:
        if self._in_fork or self._job["stops_at_pool"]:
            raise _Done
        NOTES.stage = "scheduler"

    @property
    def _in_fork(self) -> bool:
        return bool(self._fork and self._fork.inside)
