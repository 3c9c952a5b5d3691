"""`launchspec kernels verify`: run a workload with pins, and say how each kernel got its config."""

from __future__ import annotations

import argparse
import json
from collections import Counter
from pathlib import Path

from launchspec._phrases import count
from launchspec._procedures.kernels.verify import verify_pins
from launchspec._procedures.observing import INNER_FAILED, exit_status
from launchspec.commands._flags import add_format
from launchspec.commands.reporting import print_json
from launchspec.commands.workload import add_workload, workload_command, workload_stdout
from launchspec_runtime.observation import Event

SUMMARY = "run a workload with a model's pins, and say how each kernel got its config"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="such as generated/fla/cuda-sm90/MODEL")
    parser.add_argument(
        "--fla-only", action="store_true", help="pin by FLA_CONFIG_DIR alone, not the runtime"
    )
    add_format(parser)
    add_workload(parser)


def run(args: argparse.Namespace) -> int:
    use = verify_pins(
        workload_command(args), args.folder, fla_only=args.fla_only, stdout=workload_stdout(args)
    )
    calls, differences, unused, device, inner_failed = use
    passed, timings = use.passed, sum(call["timings"] for call in calls)
    if args.format == "json":
        print_json(
            {"ok": passed, "timings": timings, "differences": differences, "calls": calls, "unused": unused}
        )
        return exit_status(passed)

    for call in calls:
        print("\n  ".join(_describe(call)))
    if unused:
        print(f"never called: {', '.join(unused)}")
    for difference in differences:
        print(f"mismatch: the choices were {difference}")
    if not device:
        print("the folder does not say which device class it was recorded on, so that was not compared")
    counts = ", ".join(f"{n} {match}" for match, n in Counter(call["match"] for call in calls).items())
    print(f"{'ok' if passed else 'FAILED'}: {counts}; {count(timings, 'timing')}")
    if inner_failed:
        print(INNER_FAILED)
    if not use._replace(inner_failed=False).passed:
        print("record this workload here with: launchspec kernels record")
    return exit_status(passed)


def _describe(call: Event) -> list[str]:
    lines = [f"{call['match']:<9}{call['kernel']} {_spell_key(call['key'])}"]
    if call["match"] == "similar":
        lines.append(f"fell to the entry {_spell_key(call['entry'])}")
    if call["match"] == "timed":
        earlier = "an earlier process timed it, and left the choice in Triton's cache"
        lines.append(count(call["timings"], "timing") if call["timings"] else earlier)
    return lines + [f"a pin was passed over: {reason}" for reason in call["refusals"]]


def _spell_key(key: list[object]) -> str:
    items = (item.removeprefix("torch.") if isinstance(item, str) else json.dumps(item) for item in key)
    return f"[{', '.join(items)}]"
