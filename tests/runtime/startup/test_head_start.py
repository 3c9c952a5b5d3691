"""Slow kernels compile in a process of their own, with real Triton."""

import os
import subprocess
import sys

import pytest

from launchspec_runtime.startup import background, head_start
from launchspec_runtime.warmup.table import read_table

pytestmark = pytest.mark.torch

pytest.importorskip("triton")

TABLE = """
    kind: warmup
    name: t
    groups:
      slow: {kernel: "warmup_kernels:fill", seconds: 40, axes: {out: fp32*, size: 1, BLOCK: [8, 16]}}
      quick: {kernel: "warmup_kernels:fill", seconds: 3, axes: {out: fp32*, size: 1, BLOCK: 32}}
"""


def test_a_later_warmup_finds_the_slow_kernels_compiled(project, repo):
    project.generate(TABLE)
    project.write("bin/nvidia-smi", "#!/bin/sh\necho 9.0; echo 9.0\n").chmod(0o755)
    env = os.environ | {
        "PATH": f"{project.root}/bin:{os.environ['PATH']}",
        "PYTHONPATH": f"{repo}/tests/support",
        "TRITON_CACHE_DIR": str(project.root / "cache"),
        "LAUNCHSPEC_WARMUP": "generated/warmup/t.json",
    }
    subprocess.run([sys.executable, "-m", head_start.__name__], cwd=project.root, env=env, check=True)
    later = [sys.executable, "-m", "launchspec", "warmup", "run", "t", "--device", "cuda:sm90"]
    done = subprocess.run(
        [*later, "--cache", "cache"], cwd=project.root, env=env, capture_output=True, text=True
    )
    assert "1 compiled, 2 cached" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("variables", "seconds", "starts"),
    [
        ({}, 40, True),
        ({}, 9, False),
        ({"LAUNCHSPEC_JOBS": "1"}, 40, False),
        ({"LAUNCHSPEC_START_CACHE": "/"}, 40, False),
    ],
)
def test_it_runs_without_a_gpu_and_only_where_it_can_gain(project, monkeypatch, variables, seconds, starts):
    project.generate(TABLE.replace("seconds: 40", f"seconds: {seconds}"))
    started = []
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(head_start, "usable_cores", lambda: 16)
    monkeypatch.setattr(
        background, "run_module", lambda _, **env: started.append(env["CUDA_VISIBLE_DEVICES"])
    )
    head_start.start([read_table(project.root / "generated/warmup/t.json")])
    assert started == [""] * starts
