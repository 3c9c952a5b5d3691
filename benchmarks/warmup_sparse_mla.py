"""The 82 sparse-MLA cases on a cold cache: vLLM's own warmup, which launches them in turn, beside the table.

    python benchmarks/warmup_sparse_mla.py

Needs an NVIDIA GPU and vLLM 0.25 or 0.26. Each start is a new process; its clock starts after imports.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from warmup_counts import HERE, install, last_json, machine, meets_target, output, use_threads

from launchspec_runtime import warmup
from launchspec_runtime.warmup import names, sparse_mla

TABLE = HERE.parent / "generated/warmup/sparse-mla.json"


def start(mode: str) -> None:
    import torch
    import triton
    from vllm.model_executor.warmup.sparse_mla_triton_warmup import deepseek_v4_sparse_triton_warmup

    for places in sparse_mla.PREFILL_METADATA, sparse_mla.CHUNK_METADATA, sparse_mla.COMBINE_INDICES:
        names.find(places[0])
    device = triton.runtime.driver.active.get_active_torch_device()
    torch.zeros(1, device=device).item()
    runner = SimpleNamespace(device=device, vllm_config=None)
    events: list[dict[str, Any]] = []
    install(events.append)
    if mode == "threads":
        use_threads()

    began = time.perf_counter()
    if mode == "stock":
        deepseek_v4_sparse_triton_warmup(runner, 8)
        compiled = len(events)
    else:
        compiled = warmup.run(TABLE, model=warmup.Model(("FLASHMLA_SPARSE_DSV4",)), strict=True).compiled
    torch.zeros(1, device=device).item()
    seconds = time.perf_counter() - began

    events.clear()
    deepseek_v4_sparse_triton_warmup(runner, 8)
    print(json.dumps({"seconds": seconds, "compiled": compiled, "left": len(events)}))


def main() -> int:
    if sys.argv[1:2] == ["--start"]:
        start(sys.argv[2])
        return 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = {
            mode: last_json(output([sys.executable, __file__, "--start", mode], folder, folder / mode))
            for mode in ("stock", "threads", "table")
        }
    print(f"{machine()}\nstart   seconds  compiled  left for vLLM's own warmup")
    for mode, row in rows.items():
        print(f"{mode:8}{row['seconds']:7.2f}{row['compiled']:10}{row['left']:6}")
    met = meets_target("sparse-MLA warmup", rows["stock"]["seconds"] / rows["table"]["seconds"], 4)
    return 0 if met and not rows["table"]["left"] else 1


if __name__ == "__main__":
    sys.exit(main())
