"""FLA's gated delta rule from a cold start until four lengths are answered: stock beside pins and warmup.

    python benchmarks/warmup_fla.py [--folder DIR]

Needs an NVIDIA GPU and fla-core. Each start is a new process; its clock starts after imports and inputs.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from warmup_counts import LAUNCHSPEC, install, last_json, machine, meets_target, output, use_threads

from launchspec_runtime import pins, warmup
from launchspec_runtime.workloads import gated_delta

CONFIG = {
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
}
TABLE = "generated/warmup/fla.json"
UNSEEN = ["--lengths", 1, 17, 64, 777, 2048, 6001, "--batches", 1, 3, 16]


def start(mode: str) -> None:
    import torch
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    events: list[dict[str, Any]] = []
    install(events.append)
    shapes = gated_delta.read_shapes(Path("config.json"))
    inputs = [gated_delta.make_inputs(shapes, length) for length in gated_delta.LENGTHS]
    torch.cuda.synchronize()
    if mode == "threads":
        use_threads()

    began = time.perf_counter()
    if mode != "stock":
        pins.activate(pin_folder(Path()), strict=True)
    warmed = warmup.run(TABLE, strict=True).compiled if mode in ("forks", "threads") else 0
    with torch.no_grad():
        results = [tensor for one in inputs for tensor in chunk_gated_delta_rule(**one)]
    torch.cuda.synchronize()
    seconds = time.perf_counter() - began

    whats = [event["what"] for event in events]
    counts = {"timed": whats.count("timed"), "compiled": whats.count("compiled") + warmed * (mode == "forks")}
    print(json.dumps({"seconds": seconds, **counts, "sha256": gated_delta.digest(results)}))


def pin_folder(folder: Path) -> Path:
    return next(folder.glob("generated/fla/*/fla")).resolve()


def measure(folder: Path) -> bool:
    def started(mode: str, cache: str) -> Any:
        return last_json(output([sys.executable, __file__, "--start", mode], folder, folder / cache))

    def launchspec(*words: Any, cache: str = "recording", check: bool = True, **variables: str) -> str:
        return output([*LAUNCHSPEC, *words], folder, folder / cache, check, **variables)

    (folder / "config.json").write_text(json.dumps(CONFIG))
    record_table = [
        *LAUNCHSPEC,
        "warmup",
        "record",
        "--table",
        "fla",
        "--chosen-only",
        "--config",
        "config.json",
    ]
    # Both spend their time compiling on one core each.
    with ThreadPoolExecutor() as threads:
        recording = threads.submit(launchspec, "kernels", "record", "--model", "fla", "--", *record_table)
        rows = {"stock": started("stock", "stock")}
        print(recording.result(), end="")
    launchspec("generate")

    rows["pins"] = started("pins", "pins")
    rows["pins, warmup on threads"] = started("threads", "threads")
    rows["pins, warmup"] = started("forks", "cold")
    device = pin_folder(folder).parent.name
    print(
        launchspec("warmup", "run", "fla", "--device", device, cache="built", CUDA_VISIBLE_DEVICES=""), end=""
    )
    (folder / "built").rename(folder / "moved")
    rows["pins, shipped cache"] = started("forks", "moved")
    verify = ["warmup", "verify", "--table", "fla", "--pins", pin_folder(folder), "--config", "config.json"]
    verdict = json.loads(launchspec(*verify, *UNSEEN, "--format", "json", cache="cold", check=False))

    print(f"\n{machine()}\n{'start':26}seconds  timed  compiled  output")
    for name, row in rows.items():
        print(f"{name:26}{row['seconds']:7.2f}{row['timed']:7}{row['compiled']:10}  {row['sha256'][:12]}")
    print(
        f"unseen lengths and batches: {len(verdict['late'])} late compiles",
        *verdict["late"],
        *verdict["failures"],
    )
    stock = rows["stock"]["seconds"]
    cold = meets_target("cold cache", stock / rows["pins, warmup"]["seconds"], 10)
    shipped = meets_target(
        "cache built with no GPU and moved", stock / rows["pins, shipped cache"]["seconds"], 30
    )
    return cold and shipped and not verdict["late"] and not verdict["failures"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path, help="a new folder in which to keep the recording and caches")
    parser.add_argument("--start", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.start:
        start(args.start)
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        if args.folder:
            args.folder.mkdir(parents=True)
        return 0 if measure((args.folder or Path(scratch)).resolve()) else 1


if __name__ == "__main__":
    sys.exit(main())
