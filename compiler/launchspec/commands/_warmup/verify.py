"""`launchspec warmup verify`: run traffic after warmup and list what still had to be compiled."""

from __future__ import annotations

import argparse
import json

from launchspec._phrases import count
from launchspec._rules import Rule
from launchspec.commands._warmup.inputs import generated_tables, observe_workload
from launchspec.commands.reporting import print_json
from launchspec_runtime.warmup.lateness import judge
from launchspec_runtime.warmup.observer import WARM_FIRST


def run(args: argparse.Namespace) -> int:
    paths = list(generated_tables(args.tables, args.out))
    for path in paths:
        if ":" in path:
            raise Rule.USAGE.error(
                f'{path} holds a ":", which separates the paths in LAUNCHSPEC_WARMUP', hint="move it"
            )
    variables = {WARM_FIRST: json.dumps(args.backends)} | (
        {"LAUNCHSPEC_WARMUP": ":".join(paths)} if paths else {}
    )
    verdict = judge(observe_workload(args, variables))

    problems = [f"warmup failed: {message}" for message in verdict.failures]
    if not verdict.used:
        problems.append("the workload launched no Triton kernel after warmup, so nothing was verified")
    if args.format == "json":
        late = [
            entry._asdict() | {"differences": [difference._asdict() for difference in entry.differences]}
            for entry in verdict.late
        ]
        print_json(verdict._asdict() | {"late": late, "failures": problems})
    else:
        for line in (*problems, *(f"late: {entry}" for entry in verdict.late)):
            print(line)
        print(
            f"{count(len(verdict.late), 'late compile')}; {verdict.warmed} warmed, "
            f"{verdict.at_start} more compiled at start, {verdict.used} used by traffic"
        )
        if verdict.late:
            print("cover them by running this workload under: launchspec warmup record --table NAME")
    return 1 if problems or verdict.late else 0
