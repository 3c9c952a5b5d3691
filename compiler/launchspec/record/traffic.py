"""Requests that reach every kernel of a server, made from its limits. Prompts are random token ids."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from launchspec.record.server import RefusedError, Server

_ANY = {"temperature": 0.8, "top_k": 0, "top_p": 1}
_GREEDY = {**_ANY, "temperature": 0}
# Each states top-k and top-p, for which a model may have defaults of its own.
SAMPLING: dict[str, dict[str, Any]] = {
    "greedy": _GREEDY,
    "temperature": _ANY,
    "top-k": {**_ANY, "top_k": 20},
    "top-p": {**_ANY, "top_p": 0.9},
    "top-k and top-p": {**_ANY, "top_k": 20, "top_p": 0.9},
    "min-p": {**_ANY, "min_p": 0.05},
    "a seed": {**_ANY, "top_k": 20, "top_p": 0.9, "seed": 1},
    "penalties": {**_ANY, "presence_penalty": 0.5, "frequency_penalty": 0.5, "repetition_penalty": 1.1},
    "a logit bias": {**_ANY, "logit_bias": {"5": 2}, "min_tokens": 1},
    "allowed tokens": {**_ANY, "allowed_token_ids": [5, 6, 7]},
    "several answers": {**_ANY, "n": 2},
    **{
        f"{n} logprobs": {**_GREEDY, "logprobs": n, "return_tokens_as_token_ids": True}
        for n in (0, 1, 2, 5, 10, 20)
    },
    "prompt logprobs": {**_GREEDY, "prompt_logprobs": 1},
    "structured output": {**_ANY, "structured_outputs": {"regex": "[a-z ]{200}"}},
}
# vLLM picks the kernels of these by the size of the batch.
_BY_BATCH = ("top-k", "top-p", "top-k and top-p")
_NEW_TOKENS = 8
_SHORT = 64


class Limits(NamedTuple):
    """What the server resolved its settings to."""

    models: Sequence[str]  # the served name, then any adapters
    context: int
    sequences: int
    step_tokens: int
    vocabulary: int
    pooling: bool = False


class Request(NamedTuple):
    lengths: Sequence[int]  # of its prompts
    sampling: str = "greedy"
    new_tokens: int = _NEW_TOKENS
    shares_prefix: bool = False  # with every other such request


Round = Sequence[Request]  # sent at once


def thorough(limits: Limits) -> Iterator[Round]:
    """Every class of length and of batch size, each kind of sampling, and their mixtures."""
    draw, most = random.Random(0), limits.sequences
    # Kernels pick their tiles by the tokens in a step, and Triton tells multiples of 16 apart.
    steps = _ladder(min(limits.context, 2 * limits.step_tokens), 1.25)
    for length in sorted({*steps, *(n // 16 * 16 for n in steps if n > 16), *_ladder(limits.context, 2)}):
        yield [Request([length], new_tokens=2)]
    sizes = sorted({*_ladder(most, 1.5), *_ladder(most, 2)})

    def short(count: int) -> list[int]:
        return [draw.randint(1, _SHORT) for _ in range(count)]

    for size in [*sizes, most + 3]:
        yield [Request(short(size), new_tokens=2 * _NEW_TOKENS)]
        yield [Request([max(1, 2 * limits.step_tokens // size - 1)] * size)]
        # Prefills beside decodes.
        yield [Request(short(size), new_tokens=3 * _NEW_TOKENS), Request([limits.step_tokens + size, 1, 48])]
    for length in limits.step_tokens // 2, limits.step_tokens // 2 + 40, limits.step_tokens + 1:
        yield [Request([length, length + 16, length // 2], shares_prefix=True)]
    if limits.pooling:
        return
    for kind in SAMPLING:
        for size in sizes if kind in _BY_BATCH else sorted({1, min(9, most), min(32, most)}):
            yield [Request([draw.randint(1, 8) for _ in range(size)], kind)]
    for size in 1, max(1, most // 16), max(1, most // 3):
        yield [Request(short(size), kind, 2 * _NEW_TOKENS) for kind in ("greedy", *_BY_BATCH)]
        yield [Request(short(min(size, 4)), kind) for kind in SAMPLING]


def unlike(limits: Limits, seed: int, rounds: int = 60) -> Iterator[Round]:
    """Random lengths, batch sizes and mixtures of sampling, to check a recording with."""
    draw = random.Random(seed)

    def up_to(most: int) -> int:
        return round(math.exp(draw.uniform(0, math.log(max(1, most)))))

    def request() -> Request:
        kind = "greedy" if limits.pooling else draw.choice([*SAMPLING, *_BY_BATCH, *["greedy"] * 4])
        count = up_to(limits.sequences)
        longest = (
            _SHORT if kind == "prompt logprobs" else min(limits.context, 4 * limits.step_tokens // count)
        )
        return Request([up_to(longest) for _ in range(count)], kind, draw.randint(2, 12), draw.random() < 0.1)

    for _ in range(rounds):
        yield [request() for _ in range(draw.choice([1, 1, 2, 3]))]
    yield [Request([draw.randint(limits.context // 2, limits.context)])]


def _ladder(most: int, ratio: float) -> list[int]:
    rungs = [1]
    while rungs[-1] < most:
        rungs.append(min(most, max(rungs[-1] + 1, round(rungs[-1] * ratio))))
    return rungs


class Driver:
    """Sends rounds to a server. `refused` has its answer to each kind of request that it did not take."""

    def __init__(self, server: Server, limits: Limits) -> None:
        self._server, self._limits = server, limits
        # Special tokens, such as an image's, lie at the ends of a vocabulary.
        self._tokens = range(min(1000, limits.vocabulary // 8), min(20_000, limits.vocabulary * 7 // 8))
        self.refused: dict[str, str] = {}
        self.answered = 0

    def drive(self, rounds: Sequence[Round], seed: int, progress: Callable[[str], None]) -> None:
        draw, models = random.Random(seed), self._limits.models
        prefix = draw.choices(self._tokens, k=self._limits.context)
        with ThreadPoolExecutor(len(SAMPLING)) as senders:
            for number, requests in enumerate(rounds, 1):
                bodies = [self._body(one, draw, prefix) | {"model": draw.choice(models)} for one in requests]
                self.answered += sum(senders.map(self._send, (one.sampling for one in requests), bodies))
                if number * 4 // len(rounds) > (number - 1) * 4 // len(rounds):
                    progress(f"traffic: {number} of {len(rounds)} rounds")

    def outputs(self) -> list[Any]:
        """The greedy answers to a few fixed prompts, each sent alone. Ask before any other traffic.

        Each has its likeliest tokens' logprobs too, which show a change that is too small to alter a token.
        """
        if self._limits.pooling:
            return []
        draw, found = random.Random(0), []
        for length in 6, 90, 700, 2500:
            body = self._body(Request([length], new_tokens=16), draw, [])
            body |= {"model": self._limits.models[0], "return_token_ids": True}
            # With one ending, answers can differ only through the model's attention.
            body["prompt"][0][-1] = self._tokens[0]
            try:
                answer = self._server.ask("/v1/completions", body | SAMPLING["5 logprobs"])
            except RefusedError:
                answer = self._server.ask("/v1/completions", body)
            choice = answer["choices"][0]
            found.append([choice["token_ids"], (choice.get("logprobs") or {}).get("top_logprobs")])
        return found

    def _body(self, request: Request, draw: random.Random, prefix: list[int]) -> dict[str, Any]:
        new = 0 if self._limits.pooling else min(request.new_tokens, self._limits.context // 2)
        lengths = [max(1, min(length, self._limits.context - new)) for length in request.lengths]
        prompts = [prefix[:n] if request.shares_prefix else draw.choices(self._tokens, k=n) for n in lengths]
        if self._limits.pooling:
            return {"input": prompts}
        return {"prompt": prompts, "max_tokens": new, "ignore_eos": True, **SAMPLING[request.sampling]}

    def _send(self, kind: str, body: dict[str, Any]) -> bool:
        try:
            self._server.ask("/pooling" if self._limits.pooling else "/v1/completions", body)
        except RefusedError as error:
            self.refused.setdefault(kind, str(error))
            return False
        return True
