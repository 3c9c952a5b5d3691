"""A module that the engine imports early finds the machine as it does in a stock start."""

import json
import os
import sys
from pathlib import Path

import pytest

import launchspec_runtime
import model_shapes
import stand_in_vllm
from kube_cluster import free_port
from launchspec.record.launch import ObservedStart, recorded_facts
from launchspec_runtime.observation import observe
from launchspec_runtime.startup import observer

pytestmark = pytest.mark.torch

pytest.importorskip("triton")

RUNTIME = Path(launchspec_runtime.__file__).parent
ARGUMENTS = [
    *("--load-format=dummy", "--skip-tokenizer-init", "--language-model-only", "--enforce-eager"),
    *("--gdn-prefill-backend=triton", "--max-model-len=2048", "--gpu-memory-utilization=0.1"),
    *("--worker-extension-cls", "launchspec_runtime.worker.Extension", "--host", "127.0.0.1"),
]


@pytest.fixture
def compare(project, repo):
    """From a server's command to the constants of a stock start, and of one with its recorded imports."""

    def start(command, variables):
        env = os.environ | {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"} | variables
        paths = env.get("PYTHONPATH"), RUNTIME / "_site", repo / "tests/support"
        env["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, paths)))
        observers = ["module_constants", observer.__name__]
        events = observe([*command, *ARGUMENTS, "--port", str(free_port())], observers, env=env).events
        (found,) = events["module_constants"]
        return found, recorded_facts(ObservedStart([], [], events[observer.__name__]), env, project.root)

    def run(command, **variables):
        (stock, facts), (again, _) = (
            start(command, variables | {"LAUNCHSPEC_EARLY_IMPORTS": "0"}) for _ in "12"
        )
        table = {"kind": "warmup", "name": "t", "groups": {"g": {"kernel": "m:k"}}, "recorded": facts}
        project.generate(json.dumps(table))
        early, _ = start(
            command, variables | {"LAUNCHSPEC_WARMUP": f"{project.root}/generated/warmup/t.json"}
        )
        assert (stock["early"], early["early"]) == (False, True)
        # Ports, times and the like differ between any two starts.
        steady = {name for name, value in stock["constants"].items() if again["constants"].get(name) == value}
        return [{name: one["constants"].get(name) for name in steady} for one in (stock, early)]

    return run


def test_cuda_is_initialized_between_the_same_two_imports(project, compare):
    variables, command = stand_in_vllm.install(project)
    project.write("site/torch/__init__.py", "from torch import cuda")
    project.write(
        "site/torch/cuda.py",
        """
        calls = []
        def init(): calls.append(1)
        def is_initialized(): return bool(calls)
        def get_device_name(): return "a card"
        def device_count(): return 1
        def mem_get_info(): return 1, 1
        """,
    )
    probe = "import time, torch; time.sleep(0.1); SEES_CARD = torch.cuda.is_initialized()"
    project.write("site/vllm/v1/worker/slow.py", probe)
    project.write("site/vllm/model.py", probe)
    stock, early = compare([*command, "m"], **variables, USES_CUDA="1")
    assert (stock["vllm.v1.worker.slow:SEES_CARD"], stock["vllm.model:SEES_CARD"]) == (False, True)
    assert early == stock | {"vllm.v1.engine.core:EARLY": True}


@pytest.mark.gpu
def test_vllms_modules_have_the_constants_of_a_stock_start(project, compare):
    pytest.importorskip("vllm")
    shape = model_shapes.qwen35_27b(4)
    shape["text_config"]["vocab_size"] = 1024
    model = project.write("model/config.json", json.dumps(shape)).parent
    stock, early = compare([sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", str(model)])
    assert any(name.endswith(".chunk_o:BKV_LIST") for name in stock)
    assert early == stock
