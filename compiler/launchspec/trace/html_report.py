"""Render the report as one self-contained HTML page."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from launchspec.trace.model import Ints, Trace
from launchspec.trace.statistics import PHASES, Load, combine, distribution
from launchspec.trace.text_report import format_size, notes_on

MARK = '<meta name="generator" content="launchspec trace report">'

_TEMPLATES = Path(__file__).parent.parent / "templates" / "trace"


def render_page(trace: Trace, loads: dict[str, Load], curves: dict[str, Any]) -> str:
    total = combine(loads)
    labelled = loads if len(loads) > 1 else {}
    layers = [
        {"layer": layer, "phases": [distribution(counts) for counts in total.counts[:, column]]}
        for column, layer in enumerate(trace.layers)
    ]
    by_label = [load.counts for load in labelled.values()]
    data = {
        "layers": trace.layers,
        "experts": trace.experts,
        "groups": [
            {
                "label": label,
                "prompts": load.requests,
                "tokens": load.tokens.tolist(),
                "counts": load.counts.tolist(),
            }
            for label, load in [("all prompts", total), *labelled.items()]
        ],
        "overlap": [
            [[overlap(one[phase], other[phase]) for other in by_label] for one in by_label]
            for phase in range(len(PHASES))
        ],
        "sizing": curves,
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html.j2").render(
        mark=MARK,
        trace=trace,
        total=total,
        labels=list(labelled),
        all_experts=format_size(curves["total_size"], curves),
        one_step=format_size(curves["widest_step_size"], curves),
        phase_overlap=overlap(total.counts[0], total.counts[1]),
        notes=list(dict.fromkeys([*notes_on(trace, total), *curves["notes"]])),
        layers=layers,
        summed=[distribution(counts.sum(axis=0)) for counts in total.counts],
        capture={**trace.report.get("environment", {}), **trace.report.get("capture_contract", {})},
        data=data,
    )


def overlap(first: Ints, second: Ints) -> float | None:
    """Return the share of load that two histograms put on the same experts, as a mean over the layers."""
    both = first.any(axis=1) & second.any(axis=1)
    if not both.any():
        return None
    shares = [counts[both] / counts[both].sum(axis=1, keepdims=True) for counts in (first, second)]
    return float(np.minimum(*shares).sum(axis=1).mean())
