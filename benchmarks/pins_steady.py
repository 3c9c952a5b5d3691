"""Steady-state calls with the pins runtime, as a ratio to stock Triton in the same process. Needs a GPU.

Both sides run the same configs. Inputs are short, so that the time is the launch path and not the GPU's.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner

from launchspec_runtime import pins
from launchspec_runtime.workloads import gated_delta

ROOT = Path(__file__).resolve().parent.parent
ROUNDS, CALLS = 31, 100


def double(source, target, size, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + offsets, tl.load(source + offsets, mask=offsets < size) * 2, mask=offsets < size)


def microseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / CALLS * 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pins", type=Path, default=ROOT / "generated/fla/cuda-sm90/gated-delta-16x128")
    parser.add_argument("--config", type=Path, default=ROOT / "specs/kernels/shapes/16x128.json")
    args = parser.parse_args()
    os.environ |= {"FLA_CONFIG_DIR": str(args.pins), "FLA_CACHE_MODE": "full"}  # for the stock side
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    torch.set_grad_enabled(False)
    inputs = gated_delta.make_inputs(gated_delta.read_shapes(args.config), 300)
    vector = torch.zeros(1024, device="cuda")
    plain = triton.autotune([triton.Config({"BLOCK": size}) for size in (256, 1024)], ["size"])(
        triton.jit(double)
    )

    def launch_plain() -> None:
        plain[lambda meta: (1024 // meta["BLOCK"],)](vector, vector, 1024)

    launch_plain()
    stock_run = Autotuner.run
    with tempfile.TemporaryDirectory() as folder:
        config = (
            f'"kwargs": {{"BLOCK": {plain.best_config.kwargs["BLOCK"]}}}, "num_warps": 4, "num_stages": 3'
        )
        Path(folder, "double.json").write_text(f'{{"default_config": {{{config}, "num_ctas": 1}}}}')
        pins.activate(folder)
        our_run = Autotuner.run
        cases = {
            "gated delta rule, 300 tokens": (args.pins, lambda: chunk_gated_delta_rule(**inputs)),
            "a plain triton.autotune kernel": (folder, launch_plain),
            "the same kernel, not in the pins": (args.pins, launch_plain),
        }
        worst = 0.0
        for name, (choices, call) in cases.items():
            pins.activate(choices)
            times: dict[object, list[float]] = {stock_run: [], our_run: []}
            for number in range(ROUNDS):
                for run in list(times)[:: -1 if number % 2 else 1]:
                    Autotuner.run = run
                    times[run].append(microseconds(call))
            stock, ours = (statistics.median(samples[1:]) for samples in times.values())
            worst = max(worst, ours / stock)
            print(f"{name:34} stock {stock:7.1f} us   pinned {ours:7.1f} us   ratio {ours / stock:.2f}")
    print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}")
    print(f"target, no slower than stock: {'met' if worst <= 1 else 'MISSED'}")
    return 0 if worst <= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
