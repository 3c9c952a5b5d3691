"""Find the compiles that happened after warmup, and how each differs from the nearest warmed case."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from launchspec_runtime.observation import Event
from launchspec_runtime.warmup.arguments import OPTIONS
from launchspec_runtime.warmup.table import Parameters


class Difference(NamedTuple):
    argument: str
    launched: Any
    nearest: Any  # in the most similar warmed specialization

    def __str__(self) -> str:
        return f"{self.argument} is {_format(self.launched)}, not {_format(self.nearest)}"


class LateCompile(NamedTuple):
    kernel: str
    pid: int
    differences: tuple[Difference, ...]
    note: str  # shown when there are no differences to list

    def __str__(self) -> str:
        return f"{self.kernel}: {self.note or '; '.join(map(str, self.differences))}"


class CompileSummary(NamedTuple):
    warmed: int
    at_start: int  # not in a table, but compiled by the engine before it took traffic
    used: int  # distinct specializations that traffic launched
    late: list[LateCompile]
    failures: list[str]


def summarize_compiles(events: Iterable[Event]) -> CompileSummary:
    warm: dict[tuple[int, str], list[Parameters]] = {}
    seen: dict[str, set[str]] = {phase: set() for phase in ("replay", "start", "traffic")}
    late: dict[tuple[str, str], LateCompile] = {}
    failures = []
    for event in events:
        if event["type"] == "failure":
            failures.append(event["message"])
        elif event["type"] == "launch":
            known = warm.setdefault((event["pid"], event["kernel"]), [])
            phase = "traffic" if event["phase"] == "cold" else event["phase"]
            key = json.dumps([event["kernel"], event.get("case")])
            if phase != "start" or event["compiled"]:
                seen[phase].add(key)
            if phase == "traffic" and event["compiled"]:
                # Each rank of an engine reports the same compile.
                found = _explain(event, known)
                late.setdefault((key, str(found)), found)
            elif phase != "traffic" and "case" in event:
                known.append(event["case"])
    warmed, at_start, used = map(len, seen.values())
    return CompileSummary(warmed, at_start, used, list(late.values()), list(dict.fromkeys(failures)))


def _explain(event: Event, known: list[Parameters]) -> LateCompile:
    late = LateCompile(event["kernel"], event["pid"], (), "")
    if "case" not in event:
        return late._replace(note=f"it cannot be recorded: {event['why']}")
    if not known:
        return late._replace(note="no case of this kernel was warmed")
    differences = min((_differences(event["case"], other) for other in known), key=len)
    note = (
        "" if differences else "it has a warm case's arguments, on another device or with reordered options"
    )
    return late._replace(differences=differences, note=note)


def _differences(launched: Parameters, other: Parameters) -> tuple[Difference, ...]:
    ours, theirs = _flatten(launched), _flatten(other)
    pairs = (Difference(name, ours.get(name, "unset"), theirs.get(name, "unset")) for name in ours | theirs)
    return tuple(pair for pair in pairs if json.dumps(pair.launched) != json.dumps(pair.nearest))


def _flatten(case: Parameters) -> Parameters:
    return {**{name: value for name, value in case.items() if name != OPTIONS}, **case.get(OPTIONS, {})}


def _format(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
