"""The CPU time and memory of each command that needs no vLLM, on projects with one launch to a file.

It exits 1 where ten times the input costs more than twelve times as much, or where a command about one
launch costs more than a third of `generate`. With --before SOURCE, a checkout of an earlier launchspec, lint
must also be twice as fast as that one, by the clock. Each figure is the best of --runs processes.
"""

import argparse
import glob
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = 10, 200, 2000
MOST_GROWTH, MOST_FOR_ONE, LEAST_GAIN = 12, 1 / 3, 2
BASE = """\
kind: base
name: fleet
vllm: 0.25.0
container: {image: "vllm/vllm-openai:v0.25.0", shm_size: 8gb, gpus: all}
env: {HF_TOKEN: {$expand: "${HF_TOKEN}"}, VLLM_LOGGING_LEVEL: INFO}
serve: {tensor-parallel-size: 2, reasoning-parser: qwen3}
targets: {kubernetes: {namespace: models, secret: hub}}
"""
LAUNCH = """\
kind: launch
name: l{0}
base: fleet
serve:
  model: team/model-{0}
  max-model-len: {1}
  max-num-seqs: {2}
  compilation-config: {{cudagraph_mode: PIECEWISE}}
"""
COMMANDS = {
    "generate": "generate --out fresh",
    "generate --check": "generate --check",
    "list": "list",
    "show": "show l7",
    "explain": "explain l7",
    "diff, one launch changed": "diff HEAD~1 HEAD",
    "diff, one launch edited": "diff HEAD~1",
    "diff, two launches": "diff l3 l7",
    "upgrade": "upgrade --to 0.36.0 --names-only",
    "schema": "schema",
    "bundle": "bundle all -o fresh.tar.gz",
    "verify": "verify all.tar.gz",
    "import": "import scripts/*.sh --specs fresh",
    "lint": "lint generated/launch",
    "lint, one script": "lint exports.sh",
    "lint --fix, one script": "lint --fix --vllm 0.25.0 fresh.sh",
    "lint --fix, many scripts": "lint --fix --vllm 0.25.0 fresh",
}
FOR_ONE = "show", "explain", "diff, one launch changed", "diff, one launch edited"


def git(folder: Path, *words: str) -> None:
    identity = "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


def write_project(folder: Path, size: int) -> None:
    for name in "specs", "scripts", "old":
        (folder / name).mkdir(parents=True)
    (folder / "specs/fleet.yaml").write_text(BASE)
    (folder / "specs/bundle.yaml").write_text("kind: bundle\nname: all\nlaunches: ['*']\n")
    for n in range(size):
        (folder / f"specs/l{n}.yaml").write_text(LAUNCH.format(n, 2048 + n, 1 + n % 200))
        (folder / f"scripts/s{n}.sh").write_text(f"vllm serve team/model-{n} --max-model-len {2048 + n}\n")
        (folder / f"old/s{n}.sh").write_text(f"vllm serve team/model-{n} --disable-log-requests\n")
    # These hold half as many starts as the project has launches.
    starts = range(size // 2)
    (folder / "exports.sh").write_text(
        "".join(f"export A{n}={n}\nvllm serve m --seed $A{n}\n" for n in starts)
    )
    (folder / "old.sh").write_text("".join(f"vllm serve m{n} --disable-log-requests\n" for n in starts))
    git(folder, "init")
    git(folder, "add", "specs")
    git(folder, "commit", "-m", "before")
    (folder / "specs/l7.yaml").write_text(LAUNCH.format(7, 1024, 8))
    measure(folder, "generate")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "after")
    measure(folder, "bundle all -o all.tar.gz")


def measure(folder: Path, command: str, source: Path | None = None) -> tuple[float, float, float]:
    """Return the CPU seconds, the most MB and the elapsed seconds. What is named `fresh` is made anew."""
    shutil.rmtree(folder / "fresh", ignore_errors=True)
    (folder / "fresh.tar.gz").unlink(missing_ok=True)
    if "--fix" in command:
        shutil.copytree(folder / "old", folder / "fresh")
        shutil.copy(folder / "old.sh", folder / "fresh.sh")
    if command.startswith("upgrade"):
        shutil.copytree(folder / "specs", folder / "fresh")
        command += " --specs fresh"
    given = [path for word in command.split() for path in sorted(glob.glob(word, root_dir=folder)) or [word]]
    paths = {"PYTHONPATH": f"{source}/compiler:{source}/runtime"} if source else {}
    with tempfile.TemporaryFile() as output:
        words = [sys.executable, "-m", "launchspec", *given]
        began = time.monotonic()
        child = subprocess.Popen(words, cwd=folder, env=os.environ | paths, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode, _ = status, output.seek(0)
        if status:
            sys.exit(f"launchspec {command} failed:\n{output.read(2000).decode()}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, time.monotonic() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, metavar="SOURCE")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="", help="time only `generate` and the commands that start so")
    args = parser.parse_args()
    missed, largest = [], {}
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(size)) for size in SIZES]
        for folder, size in zip(folders, SIZES, strict=True):
            write_project(folder, size)

        def best(folder: Path, command: str, source: Path | None = None) -> tuple[float, float, float]:
            return min(measure(folder, command, source) for _ in range(args.runs))

        print(f"{'launches':26}" + "".join(f"{size:>18,}" for size in SIZES))
        for name, command in COMMANDS.items():
            if name == "generate" or name.startswith(args.only):
                figures = [best(folder, command) for folder in folders]
                print(f"{name:26}" + "".join(f"{s:9.2f} s {mb:3.0f} MB" for s, mb, _ in figures), flush=True)
                largest[name] = seconds = figures[-1][0]
                missed += [f"{name} grows too fast"] * (seconds > MOST_GROWTH * figures[-2][0])
                if name in FOR_ONE and seconds > MOST_FOR_ONE * largest["generate"]:
                    missed.append(f"{name} takes {seconds / largest['generate']:.2f} of generate")
        if args.before and "lint" in largest:
            now, then = (best(folders[-1], COMMANDS["lint"], one) for one in (None, args.before.resolve()))
            print(
                f"lint's gain: {then[2] / now[2]:.1f} times by the clock, {then[0] / now[0]:.1f} in CPU time"
            )
            missed += ["lint is not fast enough"] * (then[2] < LEAST_GAIN * now[2])
    print(*(f"missed: {text}" for text in missed), sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
