"""The outcome of one dry start, and how it is read from the child process's answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from launchspec.base.rules import RULES
from launchspec.preflight.dry.notes import Finding

Verdict = Literal["ok", "tight", "refused", "unknown"]
Range = tuple[int, int]  # low and high
# `quantization` is the model's method, and `linear` has the kernels that run its quantized linear layers.
_BACKEND_KINDS = "attention", "moe", "quantization", "linear"


class NoVerdictError(Exception):
    """Preflight cannot reach a verdict on a launch. The launch may be fine, and the other launches go on."""

    def __init__(self, reason: str, hint: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.hint = hint


class RankMemory(NamedTuple):
    """The bytes on one GPU."""

    name: str  # such as "stage 1"
    weights: int
    activations: int | None
    graphs: Range
    pool: Range | None


class Footprint(NamedTuple):
    """The bytes that a launch takes of its fullest GPU, with its CUDA context."""

    least: int
    most: int
    to_start: int  # what must be free, or vLLM refuses to start


class Outcome(NamedTuple):
    """A verdict, with the bytes on the engine's fullest GPU. Unknown figures are None."""

    verdict: Verdict
    reason: str = ""
    hint: str = ""
    stage: str = ""  # where it ended, such as arguments, config, model, profile, pool, memory or request
    weights: int | None = None
    activations: int | None = None
    graphs: Range | None = None
    pool: Range | None = None
    tokens: Range | None = None
    concurrency: tuple[float, float] | None = None  # requests of the full context at once
    context: int | None = None  # the longest that is sure to fit, where vLLM chooses it
    limits: Mapping[str, float | None] = MappingProxyType({})  # as vLLM resolved them, by flag
    not_looked_at: tuple[str, ...] = ()
    parameters: int | None = None  # of the whole model, without a draft model
    findings: tuple[Finding, ...] = ()
    # Those that passed the round trip, likeliest first, under `tool-call-parser` and `reasoning-parser`.
    # A flag that could not be judged is absent. See `DryRunInput.tries_all_parsers`.
    parsers: Mapping[str, Sequence[str]] = MappingProxyType({})
    task: str | None = None  # such as generate or embed
    backends: Mapping[str, list[str]] | None = None  # by kind, once the model is built
    ranks: tuple[RankMemory, ...] = ()  # those that can differ
    by_context: tuple[tuple[int, int], ...] = ()  # the requests of each length that are sure to run at once
    footprint: Footprint | None = None
    heads: tuple[int, int] | None = None  # of attention and of its cache, which tensor parallelism divides

    @property
    def requests(self) -> int | None:
        """How many requests of the full context are sure to run at once."""
        return self.by_context[-1][1] if self.by_context else _whole(self.limits.get("max-num-seqs"))

    @property
    def passes(self) -> bool:
        """True if the launch starts and answers, and the dry start found no error in it."""
        return self.verdict == "ok" and not self.has_error

    @property
    def has_error(self) -> bool:
        return any(RULES[one.rule].severity == "error" and not one.warning for one in self.findings)

    @property
    def ended_after_pool(self) -> bool:
        return self.stage in ("scheduler", "server", "request")


def _whole(number: float | None) -> int | None:
    return None if number is None else int(number)


def read_answer(answer: Mapping[str, Any]) -> Outcome:
    """Combine a dry start's two results, with the least and the most uncounted memory, into one outcome."""
    least, most = answer["least"], answer["most"]
    skipped = list(answer["skipped"])
    if answer["libraries"]:
        skipped.append(f"whether the kernels of {' and '.join(answer['libraries'])} run on this card")
    outcome = Outcome(
        "ok",
        limits=answer["limits"],
        not_looked_at=tuple(skipped),
        parameters=answer["parameters"],
        findings=tuple(Finding(**finding) for finding in answer["findings"]),
        parsers=answer["parsers"],
        task=answer["task"],
        heads=answer.get("heads"),
    )
    if chosen := answer["backends"]:
        by_kind = {kind: [name for of, name in chosen if of == kind] for kind in _BACKEND_KINDS}
        outcome = outcome._replace(backends=by_kind)
    ranks = [rank for rank in answer["figures"] if rank["weights"] is not None]
    if ranks and len(ranks) == len(answer["figures"]):
        outcome = _with_memory(outcome, ranks)._replace(ranks=_rank_memories(ranks, answer["stages"]))
    if "reason" in least or ("reason" in most and not most["refused"]):
        ending = least if "reason" in least else most
        verdict: Verdict = "refused" if ending["refused"] else "unknown"
        outcome = outcome._replace(verdict=verdict, reason=ending["reason"], stage=ending["stage"])
        return outcome if ending["refused"] else outcome._replace(pool=None, ranks=())
    if "reason" in most:
        outcome = outcome._replace(verdict="tight", reason=most["reason"], stage=most["stage"])
    sequences = int(outcome.limits.get("max-num-seqs") or 0)
    by_context = tuple((length, min(count, sequences)) for length, count in most.get("by_context", ()))
    return _with_capacity(
        outcome._replace(context=most.get("max_model_len"), by_context=by_context), least, most
    )


def _with_memory(outcome: Outcome, ranks: list[Mapping[str, Any]]) -> Outcome:
    fullest = max(ranks, key=lambda rank: rank["weights"])
    pools = [rank["pool"] for rank in ranks if rank["pool"]]
    pool = (min(low for low, _ in pools), min(high for _, high in pools)) if pools else None
    least, most = fullest["graphs"]
    if footprints := [rank["footprint"] for rank in ranks if rank.get("footprint")]:
        outcome = outcome._replace(footprint=Footprint(*map(max, zip(*footprints, strict=True))))
    return outcome._replace(
        weights=fullest["weights"], activations=fullest["activations"], graphs=(least, most), pool=pool
    )


def _rank_memories(ranks: list[Mapping[str, Any]], stages: int) -> tuple[RankMemory, ...]:
    """Name the ranks of a dry start: one for each pipeline stage, and then the last data-parallel one."""
    names = [f"stage {stage}" for stage in range(stages)] if stages > 1 else ["rank 0"]
    return tuple(
        RankMemory(name, rank["weights"], rank["activations"], rank["graphs"], rank["pool"])
        for name, rank in zip([*names, "last rank"], ranks, strict=False)
    )


def _with_capacity(outcome: Outcome, least: Mapping[str, Any], most: Mapping[str, Any]) -> Outcome:
    if least["tokens"] is None or not outcome.pool:
        return outcome
    # If vLLM refused the small pool, it counted no tokens for it, so they are scaled by the bytes.
    share = outcome.pool[0] / max(1, outcome.pool[1])
    tokens = most.get("tokens") or int(least["tokens"] * share)
    concurrency = most.get("concurrency") or round(least["concurrency"] * share, 2)
    return outcome._replace(tokens=(tokens, least["tokens"]), concurrency=(concurrency, least["concurrency"]))
