"""A cold start of `vllm serve` on a tiny Qwen3-Next: a stock launch beside one with pins and warmup.

    python benchmarks/engine_start.py [--folder DIR] [--compiled] [--no-stock]

Needs an NVIDIA GPU and vLLM 0.25. It records pins and a table on one kind of traffic while the stock server
starts, then measures ours on other traffic. A folder that already holds a recording is not recorded again.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from warmup_counts import HERE, LAUNCHSPEC, environment, judge, machine, output

from launchspec_runtime.observation import observe
from launchspec_runtime.warmup.lateness import judge as find_late

# Three gated-delta layers with the head shapes of Qwen3-Next-80B, then one of full attention.
MODEL = {
    "architectures": ["Qwen3NextForCausalLM"],
    "model_type": "qwen3_next",
    "dtype": "bfloat16",
    "vocab_size": 1024,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "max_position_embeddings": 8192,
    "num_hidden_layers": 4,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "num_experts": 16,
    "num_experts_per_tok": 4,
    "norm_topk_prob": True,
    "moe_intermediate_size": 128,
    "shared_expert_intermediate_size": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_conv_kernel_dim": 4,
}
SERVE = {
    "load-format": "dummy",
    "skip-tokenizer-init": True,
    "max-model-len": 8192,
    "max-num-seqs": 16,
    "kv-cache-memory-bytes": 2**30,
    "gpu-memory-utilization": 0.05,
    "gdn-prefill-backend": "triton",
    "jit-monitor-verbose": True,
}
EAGER = {"enforce-eager": True, "attention-backend": "TRITON_ATTN"}
OURS = {"kernels": {"set": "tiny", "model": "tiny"}, "warmup": ["tiny"]}
COUNTS, LATE = "warmup_counts", "launchspec_runtime.warmup.observer"


def generate(folder: Path, name: str, sections: dict[str, Any]) -> None:
    (folder / "specs" / f"{name}.yaml").write_text(json.dumps({"kind": "launch", "name": name, **sections}))
    output([*LAUNCHSPEC, "generate"], folder, folder)


def traffic(folder: Path, launch: str, kind: str) -> list[str]:
    paths = folder / f"generated/launch/{launch}.env", kind, folder / f"{launch}-{kind}.json"
    return [sys.executable, str(HERE / "engine_traffic.py"), *map(str, paths)]


def cold(folder: Path, name: str) -> Path:
    shutil.rmtree(folder / "caches" / name, ignore_errors=True)
    return folder / "caches" / name


def record(folder: Path) -> None:
    pins = [*LAUNCHSPEC, "kernels", "record", "--model", "tiny", "--"]
    table = [*LAUNCHSPEC, "warmup", "record", "--table", "tiny", "--chosen-only", "--"]
    print(output([*pins, *table, *traffic(folder, "stock", "broad")], folder, cold(folder, "record")), end="")


def measure(folder: Path, launch: str) -> dict[str, Any]:
    """Counts come from Triton's own listener. Ours also runs under the observer of `warmup verify`."""
    ours = launch == "ours"
    variables = environment(cold(folder, launch), **({} if ours else {"VLLM_PLUGINS": ""}))
    seen = observe(traffic(folder, launch, "unseen"), [COUNTS, LATE] if ours else [COUNTS], env=variables)
    if seen.returncode:
        raise SystemExit(f"the {launch} server failed")
    (folder / f"{launch}-events.json").write_text(json.dumps(seen.events))
    times = json.loads((folder / f"{launch}-unseen.json").read_text())
    events = seen.events[COUNTS]
    for late in find_late(seen.events.get(LATE, [])).late:
        print(f"late: {late}")
    return {
        "engine start, s": times["engine_ready"] - times["engine_began"],
        "process start to healthy, s": times["ready"] - times["began"],
        "traffic, s": times["answered"] - times["ready"],
        "timings": sum(event["what"] == "timed" for event in events),
        "compiles at start": sum(e["what"] == "compiled" and e["at"] < times["ready"] for e in events),
        "compiles under traffic": sum(e["what"] != "timed" and e["at"] > times["ready"] for e in events),
        "warnings of vLLM's JIT monitor": times["monitor_warnings"],
    }


def compare(folder: Path, compiled: bool, with_stock: bool) -> bool:
    for part in "specs", "model":
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "model/config.json").write_text(json.dumps(MODEL))
    serve = {"serve": {"model": str(folder / "model"), **SERVE, **({} if compiled else EAGER)}}
    generate(folder, "stock", serve)
    columns = {}
    # Both spend their time compiling on one core each.
    with ThreadPoolExecutor() as threads:
        recording = None if (folder / "specs/warmup").exists() else threads.submit(record, folder)
        if with_stock:
            columns["stock"] = measure(folder, "stock")
        if recording:
            recording.result()
    generate(folder, "ours", serve | OURS)
    ours = columns["ours"] = measure(folder, "ours")

    print(f"\n{machine()}\n{'':32}" + "".join(f"{name:>8}" for name in columns))
    for row in ours:
        print(f"{row:32}" + "".join(f"{round(column[row], 1):8}" for column in columns.values()))
    fast = not with_stock or judge(
        "engine start", columns["stock"]["engine start, s"] / ours["engine start, s"], 3
    )
    return fast and not ours["timings"] and not ours["compiles under traffic"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path, help="where to keep the recording, launches and caches")
    parser.add_argument(
        "--compiled", action="store_true", help="with torch.compile and CUDA graphs, not eager"
    )
    parser.add_argument("--no-stock", action="store_true", help="leave out the stock server")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if compare((args.folder or Path(scratch)).resolve(), args.compiled, not args.no_stock) else 1


if __name__ == "__main__":
    sys.exit(main())
