"""Record a workload's Triton specializations into a spec, and verify that none compiles late."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from launchspec.base.problems import Report, option_at
from launchspec.base.rules import Rule
from launchspec.base.source import Folder
from launchspec.edit.warmup_spec import SpecFile
from launchspec.pipeline.load.documents import has_specs
from launchspec.pipeline.validate.names import check_name
from launchspec.record.observe import INNER_FAILED, warmup_events
from launchspec.record.rescue import rescuing
from launchspec.record.warmup_tables import generated_tables, specified_tables
from launchspec_runtime.observation import Event
from launchspec_runtime.warmup.job_order import SLOW_SECONDS
from launchspec_runtime.warmup.late_compiles import CompileSummary, summarize_compiles
from launchspec_runtime.warmup.learning import MAX_GUESSES, Learned, identity, learn, widened
from launchspec_runtime.warmup.observer import WARM_FIRST
from launchspec_runtime.warmup.table import Table


class Added(NamedTuple):
    """What a recording added to a spec."""

    file: str
    kernels: int  # none where the spec covered the workload already
    seen: int  # cases that the workload launched
    guessed: int  # cases near those
    skipped: dict[str, str]  # why, for each kernel that cannot be recorded


def record_warmup(
    command: Sequence[str],
    specs: str,
    name: str,
    warnings: Report,
    *,
    replace: bool = False,
    guesses: int = MAX_GUESSES,
    chosen_only: bool = False,
    pins: str | None = None,
) -> Added:
    """Record the workload `command` into the table `name`, and say what was new."""
    # Before the workload too, so that a spec which cannot be written does not waste it.
    spec, _ = _open_spec(specs, name, replace)
    events = [event for event in warmup_events(command, {}, pins) if not (chosen_only and event.get("timed"))]
    learned, about = _learned(events, warnings, guesses), (_machine_of(events), _seconds_of(events))

    with rescuing(
        name, spec.alone(((part.kernel, part.cases, part.also) for part in learned), *about), warnings
    ):
        spec, table = _open_spec(specs, name, replace)
        new = _not_in(None if replace else table, learned)
        if new:
            spec.add([(part.kernel, part.cases, part.also) for part in new], *about)
    seen = sum(len(part.cases) for part in new)
    guessed = sum(len({identity(case) for case in widened(part.cases, part.also)}) for part in new) - seen
    return Added(str(spec.path), len({part.kernel for part in new}), seen, guessed, _skipped(events))


def _learned(
    events: list[Event], warnings: Report, guesses: int = MAX_GUESSES, thorough: bool = False
) -> list[Learned]:
    for kernel, why in _skipped(events).items():
        warnings.add(Rule.WORKLOAD_FAILED.problem(f"{kernel} is not recorded: {why}", warning=True))
    if learned := learn(events, guesses, thorough=thorough):
        return learned
    raise Rule.WORKLOAD_FAILED.error(
        "the workload launched no Triton kernel that can be recorded",
        hint="it must run on a GPU, outside Triton's interpreter; torch.compile keeps its own kernels",
    )


def _skipped(events: list[Event]) -> dict[str, str]:
    return {
        event["kernel"]: event["why"] for event in events if "why" in event and event["phase"] != "replay"
    }


def _machine_of(events: list[Event]) -> dict[str, Any]:
    """The card and the MoE configs, which decide some kernels' tiles."""
    card = next(filter(None, (event.get("card") for event in events)), None)
    moe = {event["shape"]: event["config"] for event in events if event["type"] == "moe"}
    return {key: value for key, value in {"card": card, "moe": dict(sorted(moe.items()))}.items() if value}


def _seconds_of(events: list[Event]) -> dict[str, int]:
    """The longest compile of each slow kernel."""
    slow = sorted((round(event["seconds"]), event["kernel"]) for event in events if event.get("seconds"))
    return {kernel: seconds for seconds, kernel in slow if seconds >= SLOW_SECONDS}


def _open_spec(specs: str, name: str, replace: bool) -> tuple[SpecFile, Table | None]:
    check_name("warmup", name, option_at("--table", name))
    for other, (document, table) in (specified_tables(specs) if has_specs(Folder(specs)) else {}).items():
        if other == name:
            return SpecFile(Path(specs, document.path), name, document, replace), table
        if other.lower() == name.lower():
            raise Rule.DUPLICATE_NAME.error(
                f'"{name}" differs from a table only in case', document.at, hint=f"use {other}"
            )
    return SpecFile(Path(specs, "warmup", f"{name}.yaml"), name, None, replace), None


def _not_in(table: Table | None, learned: list[Learned]) -> list[Learned]:
    groups = table.unconditional() if table else []
    known = {(group.kernel, identity(case.parameters)) for group in groups for case in group.cases}
    parts = (
        part._replace(cases=[case for case in part.cases if (part.kernel, identity(case)) not in known])
        for part in learned
    )
    return [part for part in parts if part.cases]


def verify_warmup(
    command: Sequence[str],
    tables: Sequence[str],
    out: str,
    *,
    backends: Sequence[str] = (),
    pins: str | None = None,
) -> CompileSummary:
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
    verdict = summarize_compiles(events)
    failures = [f"warmup failed: {message}" for message in verdict.failures]
    if not verdict.used:
        failures.append("the workload launched no Triton kernel after warmup, so nothing was verified")
    return verdict._replace(failures=failures + [INNER_FAILED] * events.inner_failed)
