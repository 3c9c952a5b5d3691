"""The compiler's speed, as ratios to peers in one run. Exits 1 where a target is missed or not measured.

Peers: rjsonnet and gojsonnet from PyPI; helm and cue on PATH. A time is the best of several processes.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import compiler_job as job

REPO = Path(__file__).resolve().parent.parent
LAUNCHSPEC = [sys.executable, "-m", "launchspec"]
PEERS = {
    "rjsonnet": (job.rjsonnet, importlib.util.find_spec("rjsonnet")),
    "go-jsonnet": (job.gojsonnet, importlib.util.find_spec("_gojsonnet")),
    "Helm": (job.helm, shutil.which("helm")),
    "CUE": (job.cue, shutil.which("cue")),
}
READ_YAML = """
import pathlib, yaml
for path in pathlib.Path("specs").iterdir():
    list(yaml.load_all(path.read_bytes(), yaml.CSafeLoader))
"""


def measure(command, folder):
    """Return the seconds taken, and the peak memory in MiB of the largest process."""
    # A child's peak starts from its parent's, so a small process does the starting.
    meter = (
        "import os, sys, time; start = time.perf_counter()\n"
        "quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]\n"
        "child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)\n"
        "_, status, usage = os.wait4(child, 0)\n"
        "print(time.perf_counter() - start, usage.ru_maxrss / 1024); sys.exit(bool(status))"
    )
    done = subprocess.run(
        [sys.executable, "-S", "-c", meter, *command], cwd=folder, stdout=subprocess.PIPE, check=True
    )
    return tuple(map(float, done.stdout.split()))


def best_of(runs, commands, folder):
    """Time the commands in turns, so that noise affects them equally."""
    rounds = [[measure(command, folder)[0] for command in commands] for _ in range(runs)]
    return list(map(min, zip(*rounds, strict=True)))


def check_output(folder, count):
    found = {}
    for path in folder.rglob("*.env"):
        lines = (line for line in path.read_text().splitlines() if line and not line.startswith("#"))
        found[path.name] = dict(line.split("=", 1) for line in lines)
    if found != job.expected(count):
        sys.exit(f"{folder}: the output is not the expected one")


def compare(tools, count, runs, scratch):
    results = {name: [] for name in tools}
    for run in range(runs):
        for name, prepare in tools.items():
            if run and name != "launchspec" and results[name][0][0] > 10:
                continue
            # Nothing is deleted until the end: a file system is slow to reuse inodes that were just freed.
            folder = Path(tempfile.mkdtemp(dir=scratch))
            command = prepare(folder, count)
            os.sync()
            results[name].append(measure(command, folder))
            if not run:
                check_output(folder / "out", count)
    best = {name: min(samples) for name, samples in results.items()}
    for name, (seconds, memory) in best.items():
        ratio = seconds / best["launchspec"][0]
        print(f"{count:>8,}  {name:<11} {seconds:7.2f} s {memory:7.0f} MiB {ratio:7.2f} x", flush=True)
    return best


def targets(runs, scratch):
    """Return each target's name, figure and limit. A figure is None where a peer is missing."""
    bare = [sys.executable, "-c", "import yaml, jinja2, jsonschema"]
    ours, theirs = best_of(runs * 3, [[*LAUNCHSPEC, "generate", "--check"], bare], REPO)
    print(f"this repository: check {ours:.3f} s, bare imports {theirs:.3f} s")
    yield "check of this repository / bare imports", ours / theirs, 2.5

    folder = Path(tempfile.mkdtemp(dir=scratch))
    job.separate_specs(folder, 1000)
    measure([*LAUNCHSPEC, "generate"], folder)
    ours, theirs = best_of(
        runs, [[*LAUNCHSPEC, "generate", "--check"], [sys.executable, "-c", READ_YAML]], folder
    )
    print(f"1,000 spec files: check {ours:.2f} s, PyYAML's C loader {theirs:.2f} s")
    yield "check of 1,000 files / reading them", ours / theirs, 10

    own = {"launchspec": job.launchspec}
    tools = own | {name: prepare for name, (prepare, found) in PEERS.items() if found}
    _, thousand, large = (compare(tools, count, runs, scratch) for count in (6, 1000, 10_000))
    huge = compare(own, 100_000, runs, scratch)["launchspec"]

    def against(best, names):
        return (
            best["launchspec"][0] / min(best[name][0] for name in names)
            if best.keys() >= set(names)
            else None
        )

    yield "N = 1,000 / the fastest peer", against(thousand, PEERS), 2
    yield "N = 1,000 / CUE", against(thousand, ["CUE"]), 0.2
    yield "N = 10,000 / the fastest peer", against(large, PEERS), 1
    yield "N = 100,000 / N = 10,000", huge[0] / large["launchspec"][0], 12
    yield "N = 100,000, peak GiB", huge[1] / 1024, 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as scratch:
        rows = list(targets(runs, scratch))
    print()
    for name, figure, limit in rows:
        verdict = (
            "not measured: a peer is missing"
            if figure is None
            else f"{figure:5.2f}  {'met' if figure <= limit else 'MISSED'}"
        )
        print(f"{name:<42} at most {limit:<4} {verdict}")
    print(f"\n{os.cpu_count()} cores, Python {sys.version.split()[0]}")
    return int(any(figure is None or figure > limit for _, figure, limit in rows))


if __name__ == "__main__":
    sys.exit(main())
