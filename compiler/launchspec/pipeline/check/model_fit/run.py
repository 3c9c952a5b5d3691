"""Refuses a launch that its model's config.json shows cannot start."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from launchspec.base.memo import Memo
from launchspec.base.problems import Position, Problem, Report, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.catalog.store import release_order
from launchspec.pipeline.check.model_fit.kv_pool import ASK_PREFLIGHT, DEFAULT_BLOCK_SIZE, Pool, size_pool
from launchspec.pipeline.check.model_fit.model_config import YARN_NOT_APPLIED_FROM, Context, Model
from launchspec.pipeline.check.relevant_settings import (
    deciding_switches,
    select_flags,
    select_keys,
    variable_defaults,
)
from launchspec.pipeline.resolve.launch.evaluate import evaluate_section, switch_values
from launchspec.pipeline.resolve.launch.model import Launch, ModelConfig, Setting, Switch
from launchspec.pipeline.resolve.launch.serve_flags import ServeFlags, UnknownValueError

_FLAGS = frozenset({
    *("tensor-parallel-size", "pipeline-parallel-size", "max-model-len", "hf-overrides", "config", "dtype"),
    *("decode-context-parallel-size", "prefill-context-parallel-size", "disable-sliding-window"),
    *("kv-cache-memory-bytes", "num-gpu-blocks-override", "block-size", "kv-cache-dtype"),
    *("kv-cache-dtype-skip-layers", "speculative-config", "spec-method", "spec-model"),
})  # fmt: skip
_VARIABLES = ("VLLM_ALLOW_LONG_MAX_MODEL_LEN", "VLLM_MLA_DISABLE", "VLLM_PP_LAYER_PARTITION")
_NO_SWITCHES: Mapping[str, str] = {}
_BLOCK_HELD_BACK_FROM = (0, 29, 0)
_WIDE_BLOCKS_FROM, _WIDE_BLOCK = (0, 34, 0), 64


def check_launches(launches: Sequence[Launch], report: Report) -> None:
    problems_of = Memo(_problems)
    for launch in launches:
        if launch.model_config:
            settings = _deciding_settings(launch)
            switches = tuple(launch.switches[name] for name in deciding_switches(launch, settings.values()))
            for problem in problems_of(
                launch.model_config, _release(launch), tuple(settings.items()), switches
            ):
                report.add(problem, launch)


def predict_pool(launch: Launch, overrides: Mapping[str, str] = _NO_SWITCHES) -> Pool:
    """The KV pool of the launch as it starts with these switches."""
    if not launch.model_config:
        return Pool(None, None, "the launch has no model-config")
    switches = switch_values(launch, overrides)
    return _ModelFit(launch.model_config, _release(launch), _deciding_settings(launch), switches).pool()


def _release(launch: Launch) -> str:
    return launch.vllm.release if launch.vllm else ""


def _problems(
    config: ModelConfig, release: str, settings: tuple[tuple[str, Setting], ...], switches: tuple[Switch, ...]
) -> list[Problem]:
    defaults = {switch.name: switch.default for switch in switches}
    # With several switches, a choice that fails alone may start together with another.
    choices = switches[0].guard.choices if len(switches) == 1 else ()
    starts = [{}, *({switches[0].name: text} for text in choices if text != switches[0].default)]
    try:
        results = [
            _ModelFit(config, release, dict(settings), defaults | start).problems() for start in starts
        ]
    except SpecError as error:
        return list(error.problems)
    return _without_repeats(starts, results)


def _without_repeats(starts: Sequence[Mapping[str, str]], results: list[list[Problem]]) -> list[Problem]:
    by_default, *others = results
    problems = list(by_default)
    for start, result in zip(starts[1:], others, strict=True):
        when = "".join(f" (with {name}={text})" for name, text in start.items())
        problems += (p._replace(message=p.message + when) for p in result if p not in by_default)
    return problems


def _deciding_settings(launch: Launch) -> dict[str, Setting]:
    return select_flags(launch.serve, _FLAGS) | select_keys(launch.env, _VARIABLES)


@lru_cache(maxsize=64)
def _read_config(file: SourceFile, at: Position) -> dict[str, Any]:
    hint = "model-config names the config.json that comes with the model's weights"
    try:
        config = json.loads(file.text)
    except (ValueError, RecursionError) as error:
        place = file.at_offset(getattr(error, "pos", 0))
        raise Rule.BAD_MODEL_CONFIG.error(
            f"{file.name} is not valid JSON: {getattr(error, 'msg', error)}", place, at, hint=hint
        ) from None
    if not isinstance(config, dict) or not config.keys() & {"model_type", "architectures"}:
        raise Rule.BAD_MODEL_CONFIG.error(
            f"{file.name} has neither model_type nor architectures", at, hint=hint
        )
    return config


class _ModelFit:
    """A launch under one set of switches."""

    def __init__(
        self, config: ModelConfig, release: str, settings: Mapping[str, Setting], switches: Mapping[str, str]
    ) -> None:
        if not 1 <= (config.kv_bytes_per_token or 1) < 2**40:
            raise Rule.BAD_MODEL_CONFIG.error(
                f"{config.kv_bytes_per_token} is no plausible kv-bytes-per-token", config.at
            )
        self._config = config
        self._release = release_order(release) if release else ()
        self._flags = ServeFlags(evaluate_section(settings, switches, variable_defaults(settings.values())))

    def _model(self) -> Model:
        return Model(_read_config(self._config.file, self._config.at), self._flags.mapping("hf-overrides"))

    def pool(self) -> Pool:
        try:
            return size_pool(self._model(), self._flags, self._config.kv_bytes_per_token)
        except UnknownValueError as error:
            return Pool(None, self._config.kv_bytes_per_token, str(error))

    def problems(self) -> list[Problem]:
        problems: list[Problem] = []
        for check in self._check_heads, self._check_context, self._check_pool:
            with suppress(UnknownValueError):
                problems += check(self._model())
        return problems

    def _check_heads(self, model: Model) -> Iterator[Problem]:
        size = self._flags.size("tensor-parallel-size", 1)
        heads, kv_heads = model.heads or 0, model.kv_heads

        def splits(size: int) -> bool:
            return not heads % size and (not kv_heads or not kv_heads % size or not size % kv_heads)

        if heads and not splits(size):
            what = f"{heads} attention heads" if heads % size else f"{kv_heads} key-value heads"
            sizes = ", ".join(str(size) for size in range(1, min(heads, 64) + 1) if splits(size))
            places = (*self._flags.places("tensor-parallel-size"), self._config.at)
            yield Rule.INDIVISIBLE_HEADS.problem(
                f"tensor-parallel-size {size} does not divide the model's {what}",
                *places,
                hint=f"use {sizes}",
            )

    def _contexts(self, model: Model) -> list[Context]:
        """The model's context. Where the release is not known, there is one for each way to read YaRN."""
        rules = [self._release < YARN_NOT_APPLIED_FROM] if self._release else [True, False]
        contexts = [model.context(rule, self._flags.is_on("disable-sliding-window")) for rule in rules]
        if None in contexts:
            raise UnknownValueError("the model's config does not settle its context")
        return sorted(filter(None, contexts))

    def _fits_itself(self) -> bool:
        return self._flags.text("max-model-len").strip().lower() in ("auto", "-1")

    def _check_context(self, model: Model) -> Iterator[Problem]:
        if self._fits_itself() or self._flags.is_true("VLLM_ALLOW_LONG_MAX_MODEL_LEN"):
            return
        length, context = self._flags.size("max-model-len"), self._contexts(model)[-1]
        # A file given to --config may hold overrides.
        if length <= context.limit or self._flags.text("config"):
            return
        hint = "lower it, scale the model's RoPE with hf-overrides, or set VLLM_ALLOW_LONG_MAX_MODEL_LEN: 1"
        if model.uses_yarn and self._release >= YARN_NOT_APPLIED_FROM:
            hint = "from vLLM 0.30.0, YaRN needs max_position_embeddings in hf-overrides as well"
        message = (
            f"max-model-len {length:,} is beyond the model's context of {context.limit:,} ({context.key})"
        )
        yield Rule.CONTEXT_TOO_LONG.problem(
            message, *self._flags.places("max-model-len"), self._config.at, hint=hint
        )

    def _check_pool(self, model: Model) -> Iterator[Problem]:
        places = self._flags.places("num-gpu-blocks-override") or self._flags.places("kv-cache-memory-bytes")
        if not places:
            return
        pool = self.pool()
        if pool.tokens is None:
            if pool.bytes_per_token is None:
                message = f"it is unknown whether the KV pool holds one full request, since {pool.unknown}"
                hint = f"{ASK_PREFLIGHT}; or give a measured figure as model-config.kv-bytes-per-token"
                yield Rule.POOL_UNKNOWN.problem(message, *places, hint=hint)
            return
        length = 1 if self._fits_itself() else self._flags.size("max-model-len")
        length = length or min(context.default for context in self._contexts(model))
        block = self._flags.size("block-size", DEFAULT_BLOCK_SIZE)
        held_back = int(self._release >= _BLOCK_HELD_BACK_FROM)
        longest = usual = max(pool.tokens - held_back * block, 0)
        if self._release >= _WIDE_BLOCKS_FROM and not self._flags.size("block-size"):
            usual = max(pool.tokens // _WIDE_BLOCK - 1, 0) * _WIDE_BLOCK
        hint = f"a max-model-len of {usual:,} would fit" if usual else "enlarge the pool"
        hint += f", or of {longest:,} with block-size: {block}" * (0 < usual < longest)
        places = (*places, *self._flags.places("max-model-len"))
        if usual < length <= longest:
            # Only a warning, since an attention backend may choose smaller blocks.
            message = (
                f"in blocks of {_WIDE_BLOCK}, the default from vLLM 0.34.0, the KV pool holds no request"
            )
            yield Rule.POOL_TOO_SMALL.problem(
                f"{message} of {length:,} tokens", *places, hint=hint, warning=True
            )
        if length <= longest:
            return
        blocks = -(-length // block) + held_back
        if self._flags.size("num-gpu-blocks-override") or not pool.bytes_per_token:
            need, have = f"{blocks:,} blocks", f"{pool.tokens // block:,}"
        else:
            size = self._flags.size("kv-cache-memory-bytes")
            need, have = _in_units(blocks * block * pool.bytes_per_token, size)
            need += f" at {pool.bytes_per_token:,} bytes a token"
        message = f"one request of {length:,} tokens needs {need}, but the KV pool has {have}"
        message += " (the need includes one block that vLLM holds back)" * held_back
        yield Rule.POOL_TOO_SMALL.problem(message, *places, hint=hint)


def _in_units(need: float, have: float) -> tuple[str, str]:
    """Two sizes as text, in bytes where rounding would make them look equal."""

    def rounded(size: float) -> str:
        return f"{size / 2**30:.4g} GiB" if size >= 2**30 else f"{size / 2**20:.4g} MiB"

    exact = need < have * 1.01
    return (f"{need:,.0f} bytes", f"{have:,.0f} bytes") if exact else (rounded(need), rounded(have))
