"""Format the statistics and cache sizes for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from launchspec.base.phrases import in_columns
from launchspec.trace.model import Trace
from launchspec.trace.statistics import PHASES, Load, combine, distribution, unfilled_cells
from launchspec.trace.units import format_bytes, format_rate


def notes_on(trace: Trace, total: Load) -> Iterator[str]:
    yield from trace.notes
    for phase, name in enumerate(PHASES):
        if count := unfilled_cells(trace, total, phase):
            cells = int(total.tokens[phase]) * len(trace.layers)
            yield f"{count:,} of {cells:,} (token, layer) cells in {name} are unfilled, and are not counted."


def describe(trace: Trace, loads: dict[str, Load]) -> Iterator[str]:
    total = combine(loads)
    name = _printable(str(trace.model or trace.name))
    prompts = "prompt" if total.requests == 1 else "prompts"
    yield f"{name}: {len(trace.layers)} MoE layers of {trace.experts} experts, top {trace.top_k}"
    yield f"{total.requests:,} {prompts}, {total.tokens[0]:,} prefill and {total.tokens[1]:,} decode tokens"
    yield from (f"note: {note}" for note in notes_on(trace, total))


def statistics_table(loads: dict[str, Load]) -> Iterator[str]:
    """Yield a table of means over layers. Summing by expert id would mix unrelated experts and hide skew."""
    measures = ("load_cv", "load_gini", "load_entropy_bits", "max_load_ratio", "expert_utilization")
    groups = [("all", combine(loads)), *(loads.items() if len(loads) > 1 else ())]
    rows = [["label", "phase", "tokens", "CV", "Gini", "entropy", "max/mean", "used"]]
    for label, load in groups:
        for phase, name in enumerate(PHASES):
            layers = [distribution(counts) for counts in load.counts[phase] if counts.any()]
            cells = ["-"] * len(measures)
            if layers:
                means = [sum(layer[measure] for layer in layers) / len(layers) for measure in measures]
                cells = [*(f"{mean:.2f}" for mean in means[:-1]), f"{means[-1]:.0%}"]
            rows.append([_printable(label) if phase == 0 else "", name, f"{load.tokens[phase]:,}", *cells])
    yield "Load over a layer's experts, mean of the layers"
    yield from _table(rows, left=2)


def format_size(size: float, result: dict[str, Any]) -> str:
    if result["unit"] == "bytes":
        return format_bytes(size)
    return f"{size:,} experts" if isinstance(size, int) else f"{size:,.1f} experts"


def curve_tables(result: dict[str, Any]) -> Iterator[str]:
    yield from _heading(result)
    timed = bool(result["bandwidth"] and result["decode_lookups"])
    rate = "Decode hit rate" if result["decode_lookups"] else "Hit rate"
    for scope, title in ("shared", "one shared cache"), ("split", "a cache in each layer, split at best"):
        rows = [["size", "share", *result["curves"]]]
        for index, budget in enumerate(result["budgets"]):
            cells = [_curve_cell(curves[scope][index], timed) for curves in result["curves"].values()]
            rows.append([format_size(budget, result), f"{budget / result['total_size']:.1%}", *cells])
        yield from ("", f"{rate}{' and transfer ms a token' * timed}: {title}", *_table(rows))


def answer_table(result: dict[str, Any]) -> Iterator[str]:
    yield from _heading(result)
    rows = [[result["policy"], "size", "hit rate", "in decode", "moved a token", "transfer a token"]]
    caches = ("shared cache", result), ("best split", result["split"]), ("even split", result["even_split"])
    for name, point in caches:
        if point:
            moved, time = point["moved_per_token"], point["transfer_ms_per_token"]
            rates = format_rate(point["hit_rate"]), format_rate(point["decode_hit_rate"])
            moved_text = "-" if moved is None else format_size(moved, result)
            time_text = "-" if time is None else f"{time:.2f} ms"
            rows.append([name, format_size(point["size"], result), *rates, moved_text, time_text])
    yield from ("", *_table(rows if result["bandwidth"] else [row[:-1] for row in rows], left=1), "")
    if result["split"]:
        slots = " ".join(map(str, result["split"]["slots"]))
        yield from textwrap.wrap(f"Slots in each MoE layer: {slots}", 100)
    else:
        least = format_size(result["smallest_split_size"], result)
        yield f"No split: the experts of one step need {least}."


def _heading(result: dict[str, Any]) -> Iterator[str]:
    yield _printable(
        f"{result['model'] or result['trace']}: "
        f"all experts take {format_size(result['total_size'], result)}, "
        f"and one decode step up to {format_size(result['widest_step_size'], result)}"
    )
    yield f"{result['lookups']:,} lookups, {result['decode_lookups']:,} of them in decode"
    yield from (f"note: {note}" for note in result["notes"])


def _curve_cell(point: dict[str, Any] | None, timed: bool) -> str:
    if point is None:
        return "-"
    rate = point["hit_rate"] if point["decode_hit_rate"] is None else point["decode_hit_rate"]
    return f"{rate:.1%} {point['transfer_ms_per_token']:6.1f}" if timed else f"{rate:.1%}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _table(rows: Sequence[Sequence[str]], left: int = 0) -> Iterator[str]:
    return (f"  {line}" for line in in_columns(rows, left))
