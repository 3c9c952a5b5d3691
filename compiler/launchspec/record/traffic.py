"""Generate requests that reach every kernel of a server, within its limits. Prompts are random token ids."""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from launchspec.record.server import Progress, RefusedError, Server

_SAMPLED = {"temperature": 0.8, "top_k": 0, "top_p": 1}
_GREEDY = {**_SAMPLED, "temperature": 0}
# Every entry sets top-k and top-p, because a model may have its own defaults for them.
SAMPLING: dict[str, dict[str, Any]] = {
    "greedy": _GREEDY,
    "temperature": _SAMPLED,
    "top-k": {**_SAMPLED, "top_k": 20},
    "top-p": {**_SAMPLED, "top_p": 0.9},
    "top-k and top-p": {**_SAMPLED, "top_k": 20, "top_p": 0.9},
    "min-p": {**_SAMPLED, "min_p": 0.05},
    "a seed": {**_SAMPLED, "top_k": 20, "top_p": 0.9, "seed": 1},
    "penalties": {**_SAMPLED, "presence_penalty": 0.5, "frequency_penalty": 0.5, "repetition_penalty": 1.1},
    "a logit bias": {**_SAMPLED, "logit_bias": {"5": 2}, "min_tokens": 1},
    "allowed tokens": {**_SAMPLED, "allowed_token_ids": [5, 6, 7]},
    "several answers": {**_SAMPLED, "n": 2},
    **{
        f"{n} logprobs": {**_GREEDY, "logprobs": n, "return_tokens_as_token_ids": True}
        for n in (0, 1, 2, 5, 10, 20)
    },
    "prompt logprobs": {**_GREEDY, "prompt_logprobs": 1},
    "structured output": {**_SAMPLED, "structured_outputs": {"regex": "[a-z ]{200}"}},
}
# For these kinds of sampling, vLLM picks the kernel by the size of the batch.
_BY_BATCH_SIZE = ("top-k", "top-p", "top-k and top-p")
_NEW_TOKENS = 8
_SHORT_PROMPT = 64


class Limits(NamedTuple):
    """The limits of a running server, as vLLM resolved them."""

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


class Load(NamedTuple):
    """The most that one round may ask of the server."""

    requests: int = sys.maxsize
    length: int = sys.maxsize

    def applied(self, requests: Round) -> Round:
        """Scale a round down to this load."""
        share = min(1, self.requests / _size(requests))
        kept = (
            each._replace(lengths=each.lengths[: max(1, int(len(each.lengths) * share))]) for each in requests
        )
        short = [each._replace(lengths=[min(n, self.length) for n in each.lengths]) for each in kept]
        return short[: self.requests]

    def below(self, requests: Round) -> Load:
        """Return a load under that of a round which the server did not survive."""
        if (size := _size(requests)) > 1:
            return self._replace(requests=size * 2 // 3)
        return self._replace(length=max(1, requests[0].lengths[0] // 2))


def _size(requests: Round) -> int:
    return sum(len(each.lengths) for each in requests)


def describe(requests: Round) -> str:
    size, longest = _size(requests), max(max(each.lengths) for each in requests)
    return f"{size} requests at once" if size > 1 else f"one request of {longest:,} tokens"


def thorough_rounds(limits: Limits) -> Iterator[Round]:
    """Cover every class of length and of batch size, each kind of sampling, and their mixtures."""
    rng, most = random.Random(0), limits.sequences
    # Kernels pick their tiles by the tokens in a step, and Triton tells multiples of 16 apart.
    steps = _geometric(min(limits.context, 2 * limits.step_tokens), 1.25)
    for length in sorted({*steps, *(n // 16 * 16 for n in steps if n > 16), *_geometric(limits.context, 2)}):
        yield [Request([length], new_tokens=2)]
    sizes = sorted({*_geometric(most, 1.5), *_geometric(most, 2)})

    def short(count: int) -> list[int]:
        return [rng.randint(1, _SHORT_PROMPT) for _ in range(count)]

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
        for size in sizes if kind in _BY_BATCH_SIZE else sorted({1, min(9, most), min(32, most)}):
            yield [Request([rng.randint(1, 8) for _ in range(size)], kind)]
    for size in 1, max(1, most // 16), max(1, most // 3):
        yield [Request(short(size), kind, 2 * _NEW_TOKENS) for kind in ("greedy", *_BY_BATCH_SIZE)]
        yield [Request(short(min(size, 4)), kind) for kind in SAMPLING]


def random_rounds(limits: Limits, seed: int, rounds: int = 60) -> Iterator[Round]:
    """Draw random lengths, batch sizes and mixtures of sampling, to check a recording with."""
    rng = random.Random(seed)

    def up_to(most: int) -> int:
        return round(math.exp(rng.uniform(0, math.log(max(1, most)))))

    def request() -> Request:
        kind = "greedy" if limits.pooling else rng.choice([*SAMPLING, *_BY_BATCH_SIZE, *["greedy"] * 4])
        count = up_to(limits.sequences)
        fitting = min(limits.context, 4 * limits.step_tokens // count)
        longest = _SHORT_PROMPT if kind == "prompt logprobs" else fitting
        return Request([up_to(longest) for _ in range(count)], kind, rng.randint(2, 12), rng.random() < 0.1)

    for _ in range(rounds):
        yield [request() for _ in range(rng.choice([1, 1, 2, 3]))]
    yield [Request([rng.randint(limits.context // 2, limits.context)])]


def _geometric(most: int, ratio: float) -> list[int]:
    """Return whole numbers from 1 to `most`, each about `ratio` times the one before."""
    steps = [1]
    while steps[-1] < most:
        steps.append(min(most, max(steps[-1] + 1, round(steps[-1] * ratio))))
    return steps


class Driver:
    """A client that sends rounds to a server. `refused` has the error for each refused kind of sampling."""

    def __init__(self, server: Server, limits: Limits) -> None:
        self._server, self._limits = server, limits
        # Special tokens, such as an image's, lie at the ends of a vocabulary.
        self._tokens = range(min(1000, limits.vocabulary // 8), min(20_000, limits.vocabulary * 7 // 8))
        self.refused: dict[str, str] = {}
        self.answered = 0  # rounds

    def drive(self, rounds: Sequence[Round], seed: int, progress: Progress) -> None:
        rng, models = random.Random(seed), self._limits.models
        prefix = rng.choices(self._tokens, k=self._limits.context)
        with ThreadPoolExecutor(len(SAMPLING)) as senders:
            for number, requests in enumerate(rounds, 1):
                bodies = [self._body(each, rng, prefix) | {"model": rng.choice(models)} for each in requests]
                list(senders.map(self._send, (request.sampling for request in requests), bodies))
                self.answered += 1
                if number * 4 // len(rounds) > (number - 1) * 4 // len(rounds):
                    progress(f"traffic: {number} of {len(rounds)} rounds")

    def outputs(self) -> list[Any]:
        """Return the greedy answers to a few fixed prompts, each sent alone. Call it before other traffic.

        Each answer includes the top logprobs, which show a change that is too small to alter a token.
        """
        if self._limits.pooling:
            return []
        rng, found = random.Random(0), []
        for length in 6, 90, 700, 2500:
            body = self._body(Request([length], new_tokens=16), rng, [])
            body |= {"model": self._limits.models[0], "return_token_ids": True}
            # All prompts end in the same token, so answers can differ only through the model's attention.
            body["prompt"][0][-1] = self._tokens[0]
            try:
                answer = self._server.ask("/v1/completions", body | SAMPLING["5 logprobs"])
            except RefusedError:
                answer = self._server.ask("/v1/completions", body)
            choice = answer["choices"][0]
            found.append([choice["token_ids"], (choice.get("logprobs") or {}).get("top_logprobs")])
        return found

    def _body(self, request: Request, rng: random.Random, prefix: list[int]) -> dict[str, Any]:
        new = 0 if self._limits.pooling else min(request.new_tokens, self._limits.context // 2)
        lengths = [max(1, min(length, self._limits.context - new)) for length in request.lengths]
        prompts = [prefix[:n] if request.shares_prefix else rng.choices(self._tokens, k=n) for n in lengths]
        if self._limits.pooling:
            return {"input": prompts}
        return {"prompt": prompts, "max_tokens": new, "ignore_eos": True, **SAMPLING[request.sampling]}

    def _send(self, kind: str, body: dict[str, Any]) -> None:
        try:
            self._server.ask("/pooling" if self._limits.pooling else "/v1/completions", body)
        except RefusedError as error:
            self.refused.setdefault(kind, str(error))
