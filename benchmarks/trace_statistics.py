"""Peak memory and CPU time of `trace report`, up to 1 million tokens of 48 layers, top 8.

Each size runs as many requests and as one, which would take 732 MiB to load whole.
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

LAYERS, EXPERTS, TOP_K = 48, 128, 8
BLOCK = 2000
SIZES = (250_000, 500_000, 1_000_000)
MAX_MIB, MAX_GROWTH = 1024, 1.25


def write_trace(folder: Path, tokens: int, requests: int) -> None:
    noise = np.random.default_rng(0).gumbel(size=(BLOCK, LAYERS, EXPERTS)) - np.log1p(np.arange(EXPERTS))
    block = np.argsort(-noise, axis=2)[:, :, :TOP_K].astype("<i2").tobytes()
    rows = tokens // requests
    with zipfile.ZipFile(folder / "routes.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for request in range(requests):
            with archive.open(f"row_{request}.npy", "w", force_zip64=True) as member:
                header = {"descr": "<i2", "fortran_order": False, "shape": (rows, LAYERS, TOP_K)}
                np.lib.format.write_array_header_1_0(member, header)
                for _ in range(rows // BLOCK):
                    member.write(block)
    prompt = rows * 3 // 4
    lengths = {"prompt_tokens_vllm": prompt, "generated_tokens": rows - prompt + 1}
    report = {
        "schema_version": "launchspec.trace.v1",
        "environment": {},
        "capture_contract": {"routes_npz": "routes.npz"},
        "model": {"layers": LAYERS, "moe_layers": [*range(LAYERS)], "experts": EXPERTS, "top_k": TOP_K},
        "requests": [
            {"row_id": request, "label": f"label {request % 5}", **lengths} for request in range(requests)
        ],
    }
    (folder / "report.json").write_text(json.dumps(report))


def measure(folder: Path, *options: str) -> tuple[float, float, bytes]:
    """Return the CPU seconds, peak MiB and output of the whole process."""
    command = [sys.executable, "-m", "launchspec", "trace", "report", str(folder), *options]
    child = subprocess.Popen(command, stdout=subprocess.PIPE)
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("trace report failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output


def main() -> int:
    met = True
    print("   tokens  requests  output      CPU s  peak MiB")
    for single in False, True:
        seconds = {}
        for tokens in SIZES:
            requests = 1 if single else tokens // BLOCK
            with tempfile.TemporaryDirectory() as name:
                # In a process of its own: a child's peak memory starts from its parent's.
                subprocess.run([sys.executable, __file__, name, str(tokens), str(requests)], check=True)
                runs = {"statistics": measure(Path(name), "--format", "json")}
                if tokens == SIZES[-1]:
                    runs["and page"] = measure(Path(name))
            phases = json.loads(runs["statistics"][2])["phases"].values()
            met &= (
                sum(phase["all_layers"]["total_routed_tokens"] for phase in phases) == tokens * LAYERS * TOP_K
            )
            seconds[tokens] = runs["statistics"][0]
            for output, (time, peak, _) in runs.items():
                print(f"{tokens:9,} {requests:9}  {output:10} {time:6.1f} {peak:9.0f}", flush=True)
                met &= peak < MAX_MIB
        growth = seconds[SIZES[-1]] / seconds[SIZES[0]] / (SIZES[-1] / SIZES[0])
        print(f"time for a token, largest against smallest: {growth:.2f} (linear is 1)")
        met &= growth <= MAX_GROWTH
    print(f"targets, under {MAX_MIB} MiB and linear time: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    if len(sys.argv) == 4:
        write_trace(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
    else:
        sys.exit(main())
