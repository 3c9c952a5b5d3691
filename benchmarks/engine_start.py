"""`vllm serve` from process start to healthy: stock vLLM beside a recorded launch, each alone on the machine.

    python benchmarks/engine_start.py MODEL --folder DIR [--steps STEP...] [--starts N] [--user NAME]

MODEL is a folder with a config, a tokenizer and safetensors files, which random_checkpoint.py can write.
They leave the page cache before every start. The launch has vLLM's default settings, and runs with and
without a worker process. It needs an NVIDIA GPU and vLLM. Results add up in the folder, so the steps can be
run one at a time.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from warmup_counts import LAUNCHSPEC, environment, machine, meets_target

import launchspec_runtime
from launchspec.record import traffic
from launchspec.record.server import Server, serving
from launchspec_runtime.observation import observing, read_events
from launchspec_runtime.shortcuts import Shortcut

# Stock's second start still compiles kernels, so `stock-second` only fills its caches.
STEPS = ("record", "stock-cold", "stock-second", "stock-warm", "empty", "shipped")
BACKENDS = ("uni", "mp")
# The start that is slower, the one that is faster, and by how much.
TARGETS = [("stock-warm", "shipped", 2), ("stock-cold", "shipped", 5), ("stock-cold", "empty", 2)]
THROUGHPUT_TARGET = 0.99
SEED = 2024  # of traffic that neither the recording nor its check has seen

Result = dict[str, Any]


def write_specs(folder: Path, model: Path) -> None:
    (folder / "specs").mkdir(parents=True, exist_ok=True)
    serve = json.dumps({"model": str(model), "distributed-executor-backend": {"$expand": "${BACKEND}"}})
    for name, more in ("stock", ""), ("ours", 'cache: {path: {$expand: "${CACHE}"}}\n'):
        if not (spec := folder / f"specs/{name}.yaml").exists():
            spec.write_text(f"kind: launch\nname: {name}\ntargets: [script]\nserve: {serve}\n{more}")


def evict(model: Path) -> None:
    os.sync()
    for path in model.glob("*.safetensors"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def launch(folder: Path, backend: str, step: str, user: str | None) -> tuple[list[str], dict[str, str]]:
    """Return a step's command and environment, with a home folder that is new unless the step is warm."""
    is_stock = step.startswith("stock")
    home, root = folder / "homes" / ("stock" if is_stock else step), folder / "generated"
    if step not in ("stock-second", "stock-warm"):
        shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True, exist_ok=True)
    variables = environment(home, HOME=str(home), CACHE=str(home), BACKEND=backend)
    if is_stock:
        # The observer that counts compiles would also turn on the worker's shortcuts.
        variables |= {shortcut.value: "0" for shortcut in Shortcut}
    else:
        # Only `shipped` has the start cache, in a read-only copy at another path.
        leave_out = shutil.ignore_patterns(*["*.zip"] * (step == "empty"))
        root = shutil.copytree(root, home / "release", ignore=leave_out)
        for path in root.glob("cache/*"):
            path.chmod(0o444)
        variables["PYTHONPATH"] += f":{Path(launchspec_runtime.__file__).parent / '_site'}"
    command = [str(root / f"launch/{'stock' if is_stock else 'ours'}.sh")]
    if user and step == "shipped":
        shutil.chown(home, user)
        command[:0] = "setpriv", "--reuid", user, "--clear-groups"
        variables |= {"USER": user, "LOGNAME": user}
    return command, variables


def throughput(server: Server, model: str) -> float:
    """Return the tokens generated per second for 128 prompts of 128 tokens, in the best of three rounds."""
    rng, rates = random.Random(SEED), []
    for _ in range(3):
        prompts = [rng.choices(range(1000, 20_000), k=128) for _ in range(128)]
        body = {"model": model, "prompt": prompts, "max_tokens": 128, "ignore_eos": True, "temperature": 0}
        began = time.perf_counter()
        tokens = server.ask("/v1/completions", body)["usage"]["completion_tokens"]
        rates.append(tokens / (time.perf_counter() - began))
    return max(rates)


def start(args: argparse.Namespace, backend: str, step: str, number: int) -> Result:
    """Run one start with its traffic. The counts come from Triton's own listener."""

    def progress(text: str) -> None:
        print(f"{backend} {step} {time.time() - began:6.1f} s: {text}", flush=True)

    command, variables = launch(args.folder, backend, step, args.user)
    log = args.folder / f"{backend}-{step}-{number}.log"
    evict(args.model)
    began = time.time()
    with observing(["warmup_counts"], variables) as (env, logs):
        logs["warmup_counts"].touch()
        logs["warmup_counts"].chmod(0o666)
        logs["warmup_counts"].parent.chmod(0o755)
        with serving(command, env, log, 900, progress) as server:
            ready, served = time.time(), server.ask("/v1/models")["data"][0]
            progress("healthy")
            limits = traffic.Limits([served["id"]], served["max_model_len"], 128, 8192, 100_000)
            driver = traffic.Driver(server, limits)
            result = {"seconds": server.seconds, "outputs": driver.outputs()}
            if step in ("stock-warm", "shipped"):
                result["throughput"] = throughput(server, served["id"])
            if number == 0:
                driver.drive(list(traffic.random_rounds(limits, SEED, 20)), SEED, lambda text: None)
        events = read_events(logs["warmup_counts"])
    result["pool"] = re.findall(r"KV cache size: ([\d,]+)", log.read_text())[-1]
    late = [event["kernel"] for event in events if "timed" not in event["what"] and event["at"] > ready]
    progress(f"late: {sorted(set(late))}; refused: {sorted(driver.refused)}")
    return result | {"timings": sum(event["what"] == "timed" for event in events), "late": len(late)}


def tokens_of(result: Result) -> list[list[int]]:
    return [tokens for tokens, _ in result["outputs"]]


def report(results: dict[str, list[Result]]) -> bool:
    """Print the results of one backend, and return whether they meet the targets."""
    middle = {step: median(one["seconds"] for one in starts) for step, starts in results.items()}
    stock = [tokens_of(one) for step, starts in results.items() if "stock" in step for one in starts]
    met = []
    for step, starts in results.items():
        times = ", ".join(f"{one['seconds']:.1f}" for one in starts)
        timings, late = (max(one[key] for one in starts) for key in ("timings", "late"))
        equal = [tokens_of(one) in stock[:1] for one in starts]
        print(f"{step:13}{middle[step]:6.1f} s ({times}); {timings} timings, {late} late compiles;", end=" ")
        answers = (
            f"{sum(equal)} of {len(equal)} have stock's first answers" if stock else "no stock start yet"
        )
        print(f"{starts[0]['pool']} KV tokens; {answers}")
        if "stock" not in step:
            # Stock's own starts can differ, since Inductor picks its kernels by timing them.
            met += [not timings and not late, all(tokens_of(one) in stock for one in starts)]
    if stock:
        met.append(len(set(map(tuple, stock[0]))) == len(stock[0]))
        print(f"the answers to prompts with one ending {'differ' if met[-1] else 'DO NOT DIFFER'}")
    for slow, fast, target in TARGETS:
        if slow in middle and fast in middle:
            met.append(meets_target(f"{fast} against {slow}", middle[slow] / middle[fast], target))
    if results.keys() >= {"stock-warm", "shipped"}:
        theirs, ours = (
            median(one["throughput"] for one in results[step]) for step in ("stock-warm", "shipped")
        )
        met.append(meets_target(f"{ours:.0f} tokens per second", ours / theirs, THROUGHPUT_TARGET))
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=lambda text: Path(text).resolve())
    parser.add_argument(
        "--folder", type=lambda text: Path(text).resolve(), required=True, help="for caches, logs and results"
    )
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=STEPS)
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--starts", type=int, default=3, help="of each step")
    parser.add_argument("--user", help="start the shipped cache as this user, which needs root")
    args = parser.parse_args()
    write_specs(args.folder, args.model)
    kept = args.folder / "results.json"
    results = json.loads(kept.read_text()) if kept.exists() else {}
    if "record" in args.steps:
        values = "--set", "CACHE=/unused", "--set", f"BACKEND={args.backends[0]}"
        subprocess.run([*LAUNCHSPEC, "record", "ours", "--start-cache", *values], cwd=args.folder, check=True)
    subprocess.run([*LAUNCHSPEC, "generate"], cwd=args.folder, check=True)
    for backend in args.backends:
        for step in (step for step in args.steps if step != "record"):
            starts = results.setdefault(backend, {}).setdefault(step, [])
            for _ in range(1 if step == "stock-second" else args.starts):
                starts.append(start(args, backend, step, len(starts)))
                kept.write_text(json.dumps(results))
    print(f"\n{machine()}, vLLM {version('vllm')}, torch {version('torch')}")
    met = []
    for backend, steps in results.items():
        print(f"\ndistributed-executor-backend: {backend}")
        met.append(report({step: steps[step] for step in STEPS if steps.get(step)}))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
