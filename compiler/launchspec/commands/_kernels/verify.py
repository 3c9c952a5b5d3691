"""launchspec kernels verify"""

from __future__ import annotations

import argparse
import json
from collections import Counter
from pathlib import Path

from launchspec._phrases import count
from launchspec._rules import Rule
from launchspec.commands._flags import add_format
from launchspec.commands._kernels.observe import observe_kernels
from launchspec.commands.reporting import print_json
from launchspec.commands.workload import add_workload
from launchspec.resolve._kinds.kernels_model import canonical
from launchspec_runtime.observation import Event
from launchspec_runtime.pins import observer
from launchspec_runtime.pins.table import PinError, PinFolder

SUMMARY = "run a workload with a model's pins, and say how each kernel got its config"

_MATCHES = ("exact", "similar", "default", "borrowed", "timed")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="such as generated/fla/cuda-sm90/MODEL")
    parser.add_argument(
        "--fla-only", action="store_true", help="pin by FLA_CONFIG_DIR alone, not the runtime"
    )
    add_format(parser)
    add_workload(parser)


def run(args: argparse.Namespace) -> int:
    try:
        pinned = PinFolder(args.folder)
    except PinError as error:
        raise Rule.BAD_KERNELS.error(str(error)) from None
    folder = str(args.folder.absolute())
    variables = {"FLA_CONFIG_DIR": folder, "FLA_CACHE_MODE": "full"}
    events = observe_kernels(args, variables if args.fla_only else {observer.ACTIVATE: folder})

    calls = _distinct(events)
    differences = sorted({text for event in events for text in event["differences"]})
    totals = Counter(call["match"] for call in calls)
    timings = sum(call["timings"] for call in calls)
    unused = sorted(pinned.kernels.keys() - {call["kernel"] for call in calls})
    passed = not totals["timed"] and not differences
    if args.format == "json":
        print_json(
            {"ok": passed, "timings": timings, "differences": differences, "calls": calls, "unused": unused}
        )
        return 0 if passed else 1

    for call in calls:
        print("\n  ".join(_describe(call)))
    if unused:
        print(f"never called: {', '.join(unused)}")
    for difference in differences:
        print(f"mismatch: the choices were {difference}")
    if not pinned.recorded.get("device"):
        print("the folder does not say which device class it was recorded on, so that was not compared")
    counts = ", ".join(f"{totals[match]} {match}" for match in _MATCHES if totals[match])
    print(f"{'ok' if passed else 'FAILED'}: {counts}; {count(timings, 'timing')}")
    if not passed:
        print("record this workload here with: launchspec kernels record")
    return 0 if passed else 1


def _distinct(events: list[Event]) -> list[Event]:
    """Workers of one engine report the same calls."""
    calls: dict[str, Event] = {}
    for event in events:
        call = {field: event[field] for field in ("kernel", "key", "match", "entry", "config", "refusals")}
        calls.setdefault(canonical(call), {**call, "timings": 0})["timings"] += event["timings"]
    return sorted(calls.values(), key=lambda call: (_MATCHES.index(call["match"]), call["kernel"]))


def _describe(call: Event) -> list[str]:
    lines = [f"{call['match']:<9}{call['kernel']} {_show(call['key'])}"]
    if call["match"] == "similar":
        lines.append(f"fell to the entry {_show(call['entry'])}")
    if call["match"] == "timed":
        earlier = "an earlier process timed it, and left the choice in Triton's cache"
        lines.append(count(call["timings"], "timing") if call["timings"] else earlier)
    return lines + [f"a pin was passed over: {reason}" for reason in call["refusals"]]


def _show(key: list[object]) -> str:
    return (
        "["
        + ", ".join(
            item.removeprefix("torch.") if isinstance(item, str) else json.dumps(item) for item in key
        )
        + "]"
    )
