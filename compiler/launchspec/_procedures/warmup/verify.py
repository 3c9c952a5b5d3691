"""Run traffic after warmup, and find what still had to be compiled."""

from __future__ import annotations

import json
from collections.abc import Sequence

from launchspec._procedures.observing import INNER_FAILED, warmup_events
from launchspec._procedures.warmup.tables import generated_tables
from launchspec._rules import Rule
from launchspec_runtime.warmup.lateness import Verdict, judge
from launchspec_runtime.warmup.observer import WARM_FIRST


def verify_warmup(
    command: Sequence[str],
    tables: Sequence[str],
    out: str,
    *,
    backends: Sequence[str] = (),
    pins: str | None = None,
) -> Verdict:
    """The verdict on the workload `command`, which has passed where nothing failed and nothing was late.

    `tables` are names under `out`, or paths. With none, the workload's own LAUNCHSPEC_WARMUP counts.
    """
    paths = list(generated_tables(tables, out))
    for path in paths:
        if ":" in path:
            raise Rule.USAGE.error(
                f'{path} holds a ":", which separates the paths in LAUNCHSPEC_WARMUP', hint="move it"
            )
    variables = {WARM_FIRST: json.dumps(list(backends))}
    if paths:
        variables["LAUNCHSPEC_WARMUP"] = ":".join(paths)
    events = warmup_events(command, variables, pins)
    verdict = judge(events)
    failures = [f"warmup failed: {message}" for message in verdict.failures]
    if not verdict.used:
        failures.append("the workload launched no Triton kernel after warmup, so nothing was verified")
    return verdict._replace(failures=failures + [INNER_FAILED] * events.inner_failed)
