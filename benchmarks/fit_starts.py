"""The tokens that `fit` promises, beside those of real starts and those that llm-d-planner computes.

`plan` reads a JSON list of goals, each with a `name`, a `model` folder and `fit`'s `options`. It writes each
spec, and prints the launches for real_starts.py. `compare` reads that script's results, and needs
llm-d-planner and transformers.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any
from unittest import mock

MOST_BELOW = 0.08


def launchspec(*words: str) -> Any:
    command = [sys.executable, "-m", "launchspec", *words, "--format", "json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def planned(goal: dict[str, Any], specs: str) -> dict[str, Any]:
    name, where = goal["name"], ("--specs", specs)
    (plan,) = launchspec("fit", goal["model"], *goal["options"], "--write", name, *where)["plans"]
    (row,) = launchspec("preflight", name, *where)["launches"]
    return goal | {
        "serve": launchspec("show", name, *where)["serve"],
        "env": {},
        "release": plan["release"],
        "requests": plan["requests"],
        "batch_tokens": plan["serve"].get("max-num-batched-tokens", 2048),
        "promised": plan["kv_tokens"],
        "parameters": row["parameters"],
    }


def planner_tokens(start: dict[str, Any], card_gib: float) -> float:
    """Ask llm-d-planner. It has no fixed pool, so for such a launch only its bytes per request are used."""
    from planner import capacity_planner
    from transformers import AutoConfig

    serve, config = start["serve"], AutoConfig.from_pretrained(start["model"])
    context, pool = serve["max-model-len"], serve.get("kv-cache-memory-bytes", 0) / 2**30
    share = serve.get("gpu-memory-utilization", 0.92)
    # It would read these counts from the checkpoint on the hub.
    with mock.patch.object(capacity_planner, "model_params_by_dtype") as counts:
        counts.return_value = {"BF16": start["parameters"]}
        pool = pool or capacity_planner.allocatable_kv_cache_memory("", config, card_gib, share)
    return float(context * pool / capacity_planner.kv_cache_req("", config, context))


def compare(results: list[Path], card_gib: float) -> int:
    missed = 0
    for start in (json.loads(path.read_bytes()) for path in results):
        real, held = start["memory"].get("kv_tokens"), start.get("held", {})
        holds = (held.get("running"), held.get("preemptions")) == (start["requests"], 0)
        if start["outcome"] != "served" or not holds:
            print(f"{start['name']:28} {start['outcome']} {held} {start['error']}")
            missed += 1
            continue
        ours, theirs = start["promised"] / real - 1, planner_tokens(start, card_gib) / real - 1
        print(f"{start['name']:28} {real:10,.0f} tokens  fit {ours:+6.1%}  llm-d-planner {theirs:+6.1%}")
        missed += not -MOST_BELOW <= ours <= 0
    return int(missed > 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["plan", "compare"])
    parser.add_argument("files", nargs="+", type=Path, help="the goals, or the results")
    parser.add_argument("--specs", default="specs", help="where `plan` writes the specs")
    parser.add_argument("--card-gib", type=float, default=79.18, help="the memory of the card, for `compare`")
    args = parser.parse_args()
    if args.step == "compare":
        return compare(args.files, args.card_gib)
    goals = [goal for path in args.files for goal in json.loads(path.read_bytes())]
    print(json.dumps([planned(goal, args.specs) for goal in goals]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
