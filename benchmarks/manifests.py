"""The CPU time of 5,000 checked Kubernetes launches, as a ratio to Helm's for the same manifests.

It needs helm on PATH, and exits 1 unless launchspec takes less. Each time is the best of five processes.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from compiler_job import axes

COUNT = 5000
SPEC = """\
kind: launch
name: "l{{ length }}-b{{ batch }}"
vllm: 0.25.0
container: {image: "vllm/vllm-openai:v0.25.0", shm_size: 8gb}
env: {HF_TOKEN: {$expand: "${HF_TOKEN}"}, VLLM_LOGGING_LEVEL: INFO}
serve:
  model: Qwen/Qwen3-32B
  tensor-parallel-size: 2
  reasoning-parser: qwen3
  compilation-config: {cudagraph_mode: PIECEWISE}
targets:
  kubernetes:
    namespace: models
    secret: hub
    labels: {team: search}
    pod: {tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}
"""


def write_specs(folder: Path) -> None:
    lengths, batches = axes(COUNT)
    matrix = {
        "length": {n: {"serve": {"max-model-len": n}} for n in lengths},
        "batch": {n: {"serve": {"max-num-seqs": n}} for n in batches},
    }
    (folder / "specs").mkdir()
    (folder / "specs/job.yaml").write_text(SPEC + yaml.safe_dump({"matrix": matrix}))


def write_chart(folder: Path, manifest: str) -> None:
    """Write a chart whose template is the manifest of l2048-b77, with those two values made variables."""
    lengths, batches = axes(COUNT)
    body = "\n".join(line for line in manifest.splitlines() if not line.startswith("#"))
    body = body.replace("2048", "{{ $length }}").replace("77", "{{ $batch }}")
    loops = "{{ range $length := .Values.lengths }}{{ range $batch := $.Values.batches }}"
    (folder / "chart/templates").mkdir(parents=True)
    (folder / "chart/Chart.yaml").write_text("apiVersion: v2\nname: job\nversion: 1.0.0\n")
    (folder / "chart/values.yaml").write_text(json.dumps({"lengths": lengths, "batches": batches}))
    (folder / "chart/templates/all.yaml").write_text(f"{loops}\n---\n{body}\n{{{{ end }}}}{{{{ end }}}}")


def cpu_seconds(command: list[str], folder: Path) -> tuple[float, bytes]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, printed


def objects(texts: list[bytes]) -> set[str]:
    documents = (one for text in texts for one in yaml.load_all(text, yaml.CSafeLoader))
    return {json.dumps(one, sort_keys=True) for one in documents if one}


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_specs(folder)
        generate = [sys.executable, "-m", "launchspec", "generate", "--strict", "--out"]
        cpu_seconds([*generate, "first"], folder)
        write_chart(folder, (folder / "first/launch/l2048-b77.kubernetes.yaml").read_text())
        ours, theirs = [], []
        for run in range(5):
            ours.append(cpu_seconds([*generate, f"out{run}"], folder)[0])
            seconds, printed = cpu_seconds(["helm", "template", "chart"], folder)
            theirs.append(seconds)
        written = objects([path.read_bytes() for path in (folder / "out0/launch").iterdir()])
        if len(written) != 2 * COUNT or written != objects([printed]):
            sys.exit("the two tools wrote different objects")
    ratio = min(ours) / min(theirs)
    print(f"{COUNT:,} launches: launchspec {min(ours):.2f} s, Helm {min(theirs):.2f} s, ratio {ratio:.2f}")
    return int(ratio >= 1)


if __name__ == "__main__":
    sys.exit(main())
