"""Hold the launches that share a card against its memory, and search for shares that fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from launchspec.base.problems import Report
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.preflight.cases import Result
from launchspec.preflight.dry_runner import DryRunner
from launchspec.preflight.memory_search import FIXED_POOL, OUTSIDE_THE_SHARE, UTILIZATION
from launchspec.preflight.outcome import Footprint, Outcome, Verdict
from launchspec.preflight.spec_positions import position_of
from launchspec.preflight.trials import Suggestion

_GIB = 2**30
_OUTSIDE_THE_SHARE = OUTSIDE_THE_SHARE + 0.1 * _GIB  # some graphs too


def judge_shared_cards(results: Sequence[Result], runner: DryRunner, report: Report) -> list[Result]:
    """Return the results, with a worse verdict for those that pass alone and not together."""
    results = list(results)
    for indexes in _by_shared_card(results):
        for index, result in zip(
            indexes, _together([results[i] for i in indexes], runner, report), strict=True
        ):
            results[index] = result
    return results


def with_card_mates(chosen: Sequence[Launch], every: Iterable[Launch]) -> list[Launch]:
    """Add the launches that share a card with a chosen one, since its verdict depends on them."""
    cards = {launch.gpu.shared for launch in chosen if launch.gpu} - {None}
    mates = (launch for launch in every if launch.gpu and launch.gpu.shared in cards)
    return list({launch.stem: launch for launch in (*chosen, *mates)}.values())


def _by_shared_card(results: Sequence[Result]) -> list[list[int]]:
    """Group the results' indexes by card. Of a launch's cases, the first counts."""
    cards: dict[str, dict[str, int]] = {}
    for index, result in enumerate(results):
        if (gpu := result.case.launch.gpu) and gpu.shared:
            cards.setdefault(gpu.shared, {}).setdefault(result.case.launch.stem, index)
    return [list(indexes.values()) for indexes in cards.values() if len(indexes) > 1]


def _together(mates: Sequence[Result], runner: DryRunner, report: Report) -> list[Result]:
    """Judge the launches of one card together, and return their results with that verdict."""
    gpus = [gpu for mate in mates if (gpu := mate.case.launch.gpu)]
    card, names = gpus[0].card, [mate.case.launch.stem for mate in mates]
    subject = f"the launches that share {gpus[0].shared} ({', '.join(names)})"
    if other := next((gpu for gpu in gpus if gpu.card != card), None):
        report.add(Rule.BAD_GPU.problem(f"{subject} name different cards", gpus[0].at, other.at))
        return list(mates)
    starts = [mate.start for mate in mates if mate.start]
    footprints = [footprint for mate in mates if (footprint := mate.outcome.footprint)]
    if len(footprints) < len(mates):
        note = f"whether {subject} fit together, since not all of them have passed"
        notes = (mate.outcome._replace(not_looked_at=(*mate.outcome.not_looked_at, note)) for mate in mates)
        return [mate._replace(outcome=outcome) for mate, outcome in zip(mates, notes, strict=True)]
    verdict, reason = judge(footprints, card.memory_bytes)
    if verdict == "ok":
        return list(mates)
    shares = find_shares(
        [mate.outcome for mate in mates],
        card.memory_bytes,
        lambda index, share: runner.outcome(starts[index].changed({UTILIZATION: share})),
    )
    rule, verb = (Rule.START_REFUSED, "do not") if verdict == "refused" else (Rule.TIGHT_FIT, "may not")
    places = (position_of(mate.case.launch, mate.case.values, UTILIZATION) for mate in mates)
    message = f"{subject} {verb} fit on the {card.name}\n  {reason}"
    problem = rule.problem(message, *places, hint=_as_hint(names, shares) if shares else "")
    judged = []
    for index, mate in enumerate(mates):
        report.add(problem, mate.case.launch)
        outcome = mate.outcome._replace(verdict=verdict, reason=reason)
        changes = [Suggestion({UTILIZATION: shares[index]})] if shares else []
        judged.append(
            mate if mate.outcome.verdict == "refused" else mate._replace(outcome=outcome, changes=changes)
        )
    return judged


def judge(footprints: Sequence[Footprint], memory: int) -> tuple[Verdict, str]:
    """They are `ok` only if they start in any order, and `refused` only if they start in none."""
    least, most = (sum(one[end] for one in footprints) for end in (0, 1))
    when_last = [least - one.least + one.to_start for one in footprints]
    worst = max(most - one.most + max(one.most, one.to_start) for one in footprints)
    has = f"the card has {math.floor(10 * memory / _GIB) / 10} GiB"
    if min(when_last) > memory:
        return "refused", f"together they need at least {_gib(min(when_last))} GiB to start, and {has}"
    if worst > memory:
        return "tight", f"together they may need {_gib(worst)} GiB, in some order of starting, and {has}"
    return "ok", ""


def _gib(size: int) -> float:
    return math.ceil(10 * size / _GIB) / 10


def find_shares(
    outcomes: Sequence[Outcome], memory: int, run: Callable[[int, float], Outcome]
) -> list[float] | None:
    """Return a gpu-memory-utilization for each launch with which all pass, alone and together.

    `run` tries the launch of that index with a share. Each keeps room for one request of its full context,
    and the rest of the card is split as their pools are now.
    """
    spares = [_spare_pool(outcome) for outcome in outcomes]
    needs = [
        outcome.footprint.most - spare
        for outcome, spare in zip(outcomes, spares, strict=True)
        if outcome.footprint
    ]
    if (free := memory - sum(needs)) < 0:
        return None
    for used in 1, 0.85, 0.5:
        sizes = (
            need + used * free * spare / (sum(spares) or 1) for need, spare in zip(needs, spares, strict=True)
        )
        shares = [max(1, math.floor(100 * (size - _OUTSIDE_THE_SHARE) / memory)) / 100 for size in sizes]
        tried = [run(index, share) for index, share in enumerate(shares)]
        footprints = [outcome.footprint for outcome in tried if outcome.passes and outcome.footprint]
        if len(footprints) == len(tried) and judge(footprints, memory)[0] == "ok":
            return shares
    return None


def _spare_pool(outcome: Outcome) -> float:
    """Return the bytes of the pool that a smaller share could take away."""
    if not (outcome.pool and outcome.concurrency) or outcome.limits.get(FIXED_POOL):
        return 0
    return outcome.pool[0] * (1 - 1 / max(1, outcome.concurrency[0]))


def _as_hint(names: Sequence[str], shares: Sequence[float]) -> str:
    listed = ", ".join(f"{share} for {name}" for name, share in zip(names, shares, strict=True))
    return f"they passed preflight together with {UTILIZATION}: {listed}"
