"""`vllm serve` from process start to healthy: stock vLLM beside a recorded launch, each alone on the machine.

    python benchmarks/engine_start.py hybrid|dense CONFIG.json --folder DIR [--steps STEP...] [--user NAME]

CONFIG.json is that of Qwen3.5-35B-A3B for `hybrid`, or of Qwen3-8B for `dense`. The weights are random. It
needs an NVIDIA GPU and vLLM. Results are kept in the folder, so the steps can be run one at a time.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from warmup_counts import LAUNCHSPEC, environment, machine, meets_target

import launchspec_runtime
from launchspec.record import traffic
from launchspec.record.server import serving
from launchspec_runtime.observation import observing, read_events

SHARED = {"load-format": "dummy", "skip-tokenizer-init": True, "max-model-len": 32768, "max-num-seqs": 128}
SERVE = {"hybrid": SHARED | {"language-model-only": True, "gdn-prefill-backend": "triton"}, "dense": SHARED}
STEPS = ("record", "stock", "stock-again", "ours", "shipped")
# The start that is slower, the one that is faster, and by how much. The dense model has no targets.
TARGETS = [("stock", "ours", 2.4), ("stock", "shipped", 5), ("stock-again", "shipped", 1 / 0.9)]
SEED = 2024  # of traffic that neither the recording nor its check has seen


def prepare(folder: Path, kind: str, config: Path) -> None:
    for part in "specs", "model":
        (folder / part).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(config, folder / "model/config.json")
    serve = json.dumps({"model": str(folder / "model"), **SERVE[kind]})
    for name, more in ("stock", ""), ("ours", 'cache: {path: {$expand: "${CACHE}"}}\n'):
        if not (spec := folder / f"specs/{name}.yaml").exists():
            spec.write_text(f"kind: launch\nname: {name}\ntargets: [script]\nserve: {serve}\n{more}")


def start(folder: Path, step: str, user: str | None) -> dict[str, Any]:
    """Run one start with its traffic. The counts come from Triton's own listener."""
    is_stock = step.startswith("stock")
    home, root = folder / "homes" / ("stock" if is_stock else step), folder / "generated"
    if step != "stock-again":
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
    variables = environment(home, HOME=str(home), CACHE=str(home))
    if not is_stock:
        # Only `shipped` has the start cache, in a read-only copy at another path.
        leave_out = shutil.ignore_patterns(*["*.zip"] * (step == "ours"))
        root = shutil.copytree(root, home / "release", ignore=leave_out)
        for path in root.glob("cache/*"):
            path.chmod(0o444)
        variables["PYTHONPATH"] += f":{Path(launchspec_runtime.__file__).parent / '_site'}"
    command = [str(root / f"launch/{'stock' if is_stock else 'ours'}.sh")]
    if user and step == "shipped":
        shutil.chown(home, user)
        command[:0] = "setpriv", "--reuid", user, "--clear-groups"
        variables |= {"USER": user, "LOGNAME": user}

    def progress(text: str) -> None:
        print(f"{step} {time.time() - began:6.1f} s: {text}", flush=True)

    began = time.time()
    with observing(["warmup_counts"], variables) as (env, logs):
        logs["warmup_counts"].touch()
        logs["warmup_counts"].chmod(0o666)
        logs["warmup_counts"].parent.chmod(0o755)
        with serving(command, env, folder / f"{step}.log", 900, progress) as server:
            ready, served = time.time(), server.ask("/v1/models")["data"][0]
            progress("healthy")
            limits = traffic.Limits([served["id"]], served["max_model_len"], 128, 8192, 100_000)
            driver = traffic.Driver(server, limits)
            outputs = driver.outputs()
            driver.drive(list(traffic.random_rounds(limits, SEED, 40)), SEED, lambda text: None)
            answered = time.time()
        events = read_events(logs["warmup_counts"])
    late = [event["kernel"] for event in events if "timed" not in event["what"] and event["at"] > ready]
    progress(f"late: {sorted(set(late))}; refused: {sorted(driver.refused)}")
    return {
        "to healthy, s": server.seconds,
        "traffic, s": answered - ready,
        "timings": sum(event["what"] == "timed" for event in events),
        "Inductor's timings": sum(event["what"] == "timed by Inductor" for event in events),
        "late compiles": len(late),
        "outputs": outputs,
    }


def distance(ours: list[Any], theirs: list[Any]) -> float:
    """Return the largest difference between two starts' logprobs of the same rank."""

    def values(outputs: list[Any]) -> list[float]:
        return [value for _, steps in outputs for step in steps for value in sorted(step.values())]

    return max(abs(one - other) for one, other in zip(values(ours), values(theirs), strict=True))


def report(results: dict[str, dict[str, Any]], kind: str) -> bool:
    print(f"\n{machine()}, vLLM {version('vllm')}, torch {version('torch')}")
    print(" " * 20 + "".join(f"{step:>12}" for step in results))
    for row in "to healthy, s", "traffic, s", "timings", "Inductor's timings", "late compiles":
        print(f"{row:20}" + "".join(f"{round(column[row], 1):12}" for column in results.values()))
    first, *others = (column["outputs"] for column in results.values())
    tokens = all([one[0] for one in other] == [one[0] for one in first] for other in others)
    print(f"greedy tokens: {'equal' if tokens else 'DIFFERENT'}")
    for step, column in results.items():
        print(f"logprobs of {step}: within {distance(first, column['outputs']):.2g} of the first start's")
    # With random weights, equality would say nothing if the answers did not depend on their prompts.
    answers_differ = len(set(map(json.dumps, first))) == len(first)
    verdict = "differ" if answers_differ else "DO NOT DIFFER, so equal outputs say little"
    print(f"the answers to {len(first)} prompts with one ending {verdict}")
    # The dense model's random weights can be too small for attention to show.
    equal = tokens and (answers_differ or kind == "dense")
    ours = [column for step, column in results.items() if not step.startswith("stock")]
    met = [equal, *(not column["timings"] and not column["late compiles"] for column in ours)]
    # From empty caches Inductor tunes its own kernels, which pins do not cover.
    met += [not results["shipped"]["Inductor's timings"]] if "shipped" in results else []
    for slow, fast, target in TARGETS:
        if slow in results and fast in results:
            name, ratio = (
                f"{fast} against {slow}",
                results[slow]["to healthy, s"] / results[fast]["to healthy, s"],
            )
            if kind == "hybrid":
                met.append(meets_target(name, ratio, round(target, 3)))
            else:
                print(f"{name}: {ratio:.2f} times faster")
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=SERVE)
    parser.add_argument("config", type=Path)
    parser.add_argument(
        "--folder", type=Path, required=True, help="for the recording, caches, logs and results"
    )
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--user", help="start the shipped cache as this user, which needs root")
    args = parser.parse_args()
    folder = args.folder.resolve()
    prepare(folder, args.kind, args.config)
    if "record" in args.steps:
        record = [*LAUNCHSPEC, "record", "ours", "--start-cache", "--set", "CACHE=/unused"]
        subprocess.run(record, cwd=folder, check=True)
    subprocess.run([*LAUNCHSPEC, "generate"], cwd=folder, check=True)
    kept = folder / "results.json"
    results = json.loads(kept.read_text()) if kept.exists() else {}
    for step in args.steps:
        if step != "record":
            results[step] = start(folder, step, args.user)
            kept.write_text(json.dumps(results))
    return (
        0
        if not results or report({step: results[step] for step in STEPS if step in results}, args.kind)
        else 1
    )


if __name__ == "__main__":
    sys.exit(main())
