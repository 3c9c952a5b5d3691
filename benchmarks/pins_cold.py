"""Cold processes that run FLA's gated delta rule: unpinned, beside both ways of pinning. Needs a GPU.

Timings are counted from Triton's own log, so the FLA_CONFIG_DIR processes have no hook of ours in them.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from launchspec_runtime.workloads import gated_delta

ROOT = Path(__file__).resolve().parent.parent
WITH_RUNTIME = """
import sys
from launchspec_runtime import pins
from launchspec_runtime.workloads import gated_delta
pins.activate(sys.argv.pop(1), strict=True)
gated_delta.main()
"""


def run_cold(name: str, command: list[str], variables: dict[str, str]) -> dict[str, Any]:
    env = {key: value for key, value in os.environ.items() if not key.startswith(("FLA_", "LAUNCHSPEC_"))}
    with tempfile.TemporaryDirectory() as cache:
        env |= {"TRITON_CACHE_DIR": cache, "TRITON_PRINT_AUTOTUNING": "1", **variables}
        log = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    result = {
        **json.loads(log.splitlines()[-1]),
        "timings": log.count("Autotuning kernel "),
        "choices": tuple(re.findall(r"best config selected: (.*);", log)),
    }
    print(f"{name}: {result['timings']} timings, {result['seconds']} s, {result['sha256'][:12]}", flush=True)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pins", type=Path, default=ROOT / "generated/fla/cuda-sm90/gated-delta-16x128")
    parser.add_argument("--config", type=Path, default=ROOT / "specs/kernels/shapes/16x128.json")
    parser.add_argument("--lengths", type=int, nargs="+", default=gated_delta.LENGTHS)
    parser.add_argument("--processes", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1, help="processes at a time; they then share the GPU")
    args = parser.parse_args()

    workload = gated_delta.command(args.config, args.lengths)
    arguments = workload[workload.index(str(args.config)) :]
    ways = {
        "unpinned": (workload, {}),
        "FLA_CONFIG_DIR": (workload, {"FLA_CONFIG_DIR": str(args.pins), "FLA_CACHE_MODE": "full"}),
        "runtime": ([sys.executable, "-c", WITH_RUNTIME, str(args.pins), *arguments], {}),
    }
    with ThreadPoolExecutor(args.jobs) as pool:
        started = {
            name: [pool.submit(run_cold, name, *way) for _ in range(args.processes)]
            for name, way in ways.items()
        }
    results = {name: [future.result() for future in futures] for name, futures in started.items()}

    print(f"{'':16}{'timings':24}{'sets of choices':17}{'outputs':9}median seconds")
    for name, runs in results.items():
        timings = " ".join(str(run["timings"]) for run in runs)
        choices = len({run["choices"] for run in runs if run["choices"]}) or "none made"
        distinct = len({run["sha256"] for run in runs})
        seconds = statistics.median(run["seconds"] for run in runs)
        print(f"{name:16}{timings:24}{choices:<17}{distinct:<9}{seconds:.1f}")
    pinned = results["FLA_CONFIG_DIR"] + results["runtime"]
    outputs = {run["sha256"] for run in pinned}
    met = len(outputs) == 1 and not any(run["timings"] for run in pinned)
    alike = sum(run["sha256"] in outputs for run in results["unpinned"])
    print(f"unpinned processes with the pinned output: {alike} of {args.processes}")
    print(f"target, 0 timings and one output when pinned: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
