import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl

from kernel_samples import L2NORM_KEY, config, write_folder
from launchspec_runtime import pins

pytestmark = [pytest.mark.torch, pytest.mark.gpu]


def rows(count):
    return torch.randn(count, 128, device="cuda", dtype=torch.bfloat16)


def test_two_threads_launch_their_own_binaries_of_an_fla_kernel(tmp_path, monkeypatch):
    from fla.modules.l2norm import l2norm_fwd, l2norm_fwd_kernel

    launched, both_inside, run = set(), threading.Barrier(2, timeout=40), l2norm_fwd_kernel.fn.run

    def watched(*args, **kwargs):
        both_inside.wait()
        launched.add((threading.current_thread().warps, run(*args, **kwargs).metadata.num_warps))

    def model(warps):
        threading.current_thread().warps = warps
        folder = write_folder(
            tmp_path / str(warps), {"l2norm_fwd_kernel": [(L2NORM_KEY, config(warps, BT=16))]}
        )
        with pins.use(folder, strict=True):
            for _ in range(10):
                x = rows(100)
                torch.testing.assert_close(l2norm_fwd(x)[0], torch.nn.functional.normalize(x.float()).to(x))

    monkeypatch.setattr(l2norm_fwd_kernel.fn, "run", watched)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(model, [2, 8]))
    assert launched == {(2, 2), (8, 8)}


def test_l2norm_at_unrecorded_lengths_times_nothing_and_compiles_nothing(tmp_path, monkeypatch):
    from fla.modules.l2norm import l2norm_fwd

    compiled = []
    monkeypatch.setattr(
        triton.knobs.runtime, "jit_post_compile_hook", lambda **what: compiled.append(what["key"])
    )
    folder = write_folder(tmp_path / "m", {"l2norm_fwd_kernel": [(L2NORM_KEY, config(1, BT=32))]})
    with pins.use(folder, strict=True):
        for count in 100, 70_000, 300_001, 1_000_000:
            x = rows(count)
            torch.testing.assert_close(l2norm_fwd(x)[0], torch.nn.functional.normalize(x.float()).to(x))
    assert len(compiled) == 1


def product(a, out, steps, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for step in range(steps):
        tile = a + step * BLOCK * BLOCK + offsets
        total += tl.dot(tl.load(tile), tl.load(tile + BLOCK * BLOCK))
    tl.store(out + offsets, total)


def test_a_pin_too_large_for_this_gpu_gives_way(tmp_path, caplog):
    kernel = triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 32)], [])(triton.jit(product))
    huge = {**config(8, BLOCK=128), "num_stages": 8}
    entries = [([], config(BLOCK=32)), (["torch.float16", "torch.float32"], huge)]
    a, out = (
        torch.ones(3 * 128 * 128, device="cuda", dtype=torch.float16),
        torch.zeros(128 * 128, device="cuda"),
    )
    with pins.use(write_folder(tmp_path / "m", {"product": entries})):
        kernel[(1,)](a, out, 2)
    assert "of shared memory" in caplog.text
    assert out.sum() == 32 * 32 * 64


BOTH_COPIES = """
    import torch
    from fla.ops.utils import cumsum
    try:
        from vllm.third_party.flash_linear_attention.ops import cumsum as copy
    except ModuleNotFoundError:  # its place in earlier releases
        from vllm.model_executor.layers.fla.ops import cumsum as copy

    for module in cumsum, copy:
        assert module.chunk_local_cumsum_scalar(torch.ones(1, 8, 2, device="cuda"), 64).sum() == 72
    """


def test_fla_and_vllms_copy_are_recorded_and_pinned_side_by_side(project):
    pytest.importorskip("vllm")
    command = ["--format", "json", "--", sys.executable, project.write("both.py", BOTH_COPIES)]
    device = project.run("kernels", "record", "--model", "m", *command).json["device"]
    assert device == "cuda:sm{}{}".format(*torch.cuda.get_device_capability())
    assert project.run("generate").err == ""
    report = project.run("kernels", "verify", f"generated/fla/{device.replace(':', '-')}/m", *command).json
    name = "chunk_local_cumsum_scalar_kernel"
    assert [(call["kernel"], call["match"]) for call in report["calls"]] == [
        (name, "exact"),
        (f"vllm.{name}", "exact"),
    ]
    assert (report["ok"], report["timings"]) == (True, 0)
