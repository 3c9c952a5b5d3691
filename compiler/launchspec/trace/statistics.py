"""Count how a trace's tokens spread over the experts, in one pass and constant memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from launchspec.base.rules import Rule
from launchspec.trace.model import Ints, Trace

PHASES = ("prefill", "decode")
MAX_LABELS = 16
_HOTTEST = 8


@dataclass
class Load:
    """The token and expert counts of a set of requests. The first axis of each array is the phase."""

    requests: int
    tokens: Ints
    counts: Ints


def histogram(routes: Ints, experts: int) -> Ints:
    """Count routes by layer and expert, skipping the unfilled cells."""
    layers = routes.shape[1]
    # Each layer has a spare first bin, where -1 lands.
    bins = routes + (np.arange(layers) * (experts + 1) + 1)[:, None]
    return np.bincount(bins.ravel(), minlength=layers * (experts + 1)).reshape(layers, -1)[:, 1:]


def count_by_label(trace: Trace) -> dict[str, Load]:
    """Return each label's load, in order of first use. Labels past MAX_LABELS are counted together."""
    labels = list(dict.fromkeys(request.label for request in trace.requests))
    shown = labels if len(labels) <= MAX_LABELS else labels[: MAX_LABELS - 1]
    rest = f"{len(labels) - len(shown)} other labels"
    shape = (len(PHASES), len(trace.layers), trace.experts)
    loads: dict[str, Load] = {}
    for request in trace.requests:
        label = request.label if request.label in shown else rest
        if label not in loads:
            loads[label] = Load(0, np.zeros(len(PHASES), np.int64), np.zeros(shape, np.int64))
        load = loads[label]
        load.requests += 1
        load.tokens += (request.prefill_rows, request.decode_rows)
        prefill_left = request.prefill_rows
        for block in request.blocks():
            for phase, routes in enumerate((block[:prefill_left], block[prefill_left:])):
                if len(routes):
                    load.counts[phase] += histogram(routes, trace.experts)
            prefill_left = max(0, prefill_left - len(block))
    if not any(load.counts.any() for load in loads.values()):
        raise Rule.BAD_ROUTES.error(f"{trace.name} holds no routes: every row is unfilled")
    return loads


def combine(loads: dict[str, Load]) -> Load:
    tokens = np.sum([load.tokens for load in loads.values()], axis=0)
    counts = np.sum([load.counts for load in loads.values()], axis=0)
    return Load(sum(load.requests for load in loads.values()), tokens, counts)


def unfilled_cells(trace: Trace, load: Load, phase: int) -> int:
    return int(load.tokens[phase] * len(trace.layers) - load.counts[phase].sum() // trace.top_k)


def distribution(counts: Ints) -> dict[str, Any]:
    """Return the load statistics of one histogram. They are None if it has no tokens."""
    total, experts = int(counts.sum()), len(counts)
    hottest = np.argsort(-counts, kind="stable")[: _HOTTEST if total else 0]
    ratios = counts / (total / experts or 1)
    shares = counts[counts > 0] / (total or 1)
    measures = {
        "tokens_per_expert_mean": total / experts,
        "load_cv": ratios.std(),
        "load_gini": (np.arange(1 - experts, experts, 2) * np.sort(counts)).sum() / (experts * total or 1),
        "load_entropy_bits": (shares * np.log2(1 / shares)).sum(),
        "min_load_ratio": ratios.min(),
        "max_load_ratio": ratios.max(),
        "expert_utilization": len(shares) / experts,
    }
    return {
        "total_routed_tokens": total,
        **{name: float(value) if total else None for name, value in measures.items()},
        "hottest_experts": hottest.tolist(),
        "hottest_counts": counts[hottest].tolist(),
        "counts": counts.tolist(),
    }


def full_report(trace: Trace, loads: dict[str, Load]) -> dict[str, Any]:
    """Return the capture's own report with the statistics of each phase added."""
    total = combine(loads)
    phases = {
        name: {
            "token_count": int(total.tokens[phase]),
            "unfilled_cells": unfilled_cells(trace, total, phase),
            "all_layers": distribution(total.counts[phase].sum(axis=0)),
            "per_layer": [
                {"layer": layer, **distribution(counts)}
                for layer, counts in zip(trace.layers, total.counts[phase], strict=True)
            ],
        }
        for phase, name in enumerate(PHASES)
    }
    model = {
        "layers": trace.total_layers,
        "moe_layers": list(trace.layers),
        "experts": trace.experts,
        "top_k": trace.top_k,
        "expert_bytes": trace.expert_bytes and list(trace.expert_bytes),
    }
    return {**trace.report, "model": model, "phases": phases}
