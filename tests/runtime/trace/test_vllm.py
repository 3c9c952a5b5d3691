"""What the in-process source hands to vLLM, read by vLLM's real parser. The engine itself needs a GPU."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.torch

SCRIPT = """
import json, pathlib, vllm.platforms, vllm.platforms.cpu
vllm.platforms.current_platform = vllm.platforms.cpu.CpuPlatform()
from launchspec_runtime.trace.model import CaptureError
from launchspec_runtime.trace.source_vllm import engine_arguments
from launchspec_runtime.trace.table import read_table

found = {}
for path in pathlib.Path("generated/trace").glob("*.json"):
    try:
        found[path.stem] = vars(engine_arguments(read_table(path)))
    except CaptureError as error:
        found[path.stem] = str(error)
pathlib.Path("found.json").write_text(json.dumps(found, default=str))
"""
TRACES = {
    "plain": "{}",
    "drafts": "{speculative-config: {method: ngram, num_speculative_tokens: 4}}",
    "pinned": "{worker-extension-cls: launchspec_runtime.worker.Extension}",
    "foreign": "{worker-extension-cls: fork.Extension}",
    "misspelt": "{max-num-sequences: 1}",
}


@pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="vLLM is not installed")
def test_engine_arguments(project):
    documents = ["{kind: launch, name: l, serve: {model: specs, port: 8001, max-model-len: 8k, tp: 4}}"]
    for name, serve in TRACES.items():
        documents.append(
            f"{{kind: trace, name: {name}, launch: l, serve: {serve}, prompts: [{{label: a, text: b}}]}}"
        )
    project.generate("\n---\n".join(documents))
    env = os.environ | {"VLLM_TARGET_DEVICE": "cpu", "HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=project.root, env=env, check=True)
    found = json.loads(project.read("found.json"))

    ours = "launchspec_runtime.trace.vllm_extension.Extension"
    keys = (
        "model",
        "max_model_len",
        "tensor_parallel_size",
        "enable_return_routed_experts",
        "async_scheduling",
    )
    assert [found["plain"][key] for key in keys] == ["specs", 8000, 4, True, None]
    assert found["drafts"]["async_scheduling"] is False
    classes = {
        name: (found[name]["worker_cls"], found[name]["worker_extension_cls"]) for name in list(TRACES)[1:4]
    }
    assert classes == {
        "drafts": ("auto", ours),
        "pinned": ("launchspec_runtime.worker.Worker", ours),
        "foreign": ("auto", "fork.Extension"),
    }
    assert "unrecognized arguments: --max-num-sequences" in found["misspelt"]
