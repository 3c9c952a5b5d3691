"""A pair is refused exactly where the installed vLLM's own NIXL handshake refuses it."""

import importlib.metadata
import importlib.util
import json
import os
import random
import subprocess
import sys

import pytest

from launch_samples import spec

pytestmark = pytest.mark.torch

CONFIG = {
    "model_type": "qwen3",
    "architectures": ["Qwen3ForCausalLM"],
    "dtype": "bfloat16",
    "num_hidden_layers": 2,
    "hidden_size": 256,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 64,
    "max_position_embeddings": 4096,
}
CHOICES = {
    "tensor-parallel-size": [1, 2, 4, 8],
    "block-size": [16, 32, 64],
    "VLLM_KV_CACHE_LAYOUT": [None, "HND", "NHD"],
    "dtype": [None, "bfloat16", "half", "float16"],
    "kv-cache-dtype": [None, "auto", "bfloat16", "fp8", "fp8_e4m3"],
    "attention-backend": ["FLASH_ATTN", "flash_attn", "FLASHINFER"],
    "disable-hybrid-kv-cache-manager": [None, True, False],
    "hf-overrides": [None, {"head_dim": 64}, {"head_dim": 128}, {"num_hidden_layers": 1}],
    "max-model-len": [1024, 2048],
    "seed": [1, 2],
}


def pairs(count):
    rng = random.Random(1)
    for _ in range(count):
        prefill = {key: rng.choice(values) for key, values in CHOICES.items()}
        varied = [key for index, key in enumerate(CHOICES) if rng.random() < (0.5 if index < 2 else 0.15)]
        yield prefill, prefill | {key: rng.choice(CHOICES[key]) for key in varied}


def half(name, role, keys, model, **more):
    serve = {key: value for key, value in keys.items() if key.islower()}
    serve |= {"model": str(model), "kv-transfer-config": {"kv_connector": "NixlConnector", "kv_role": role}}
    env = {key: value for key, value in keys.items() if key.isupper()}
    release = importlib.metadata.version("vllm").partition("+")[0]
    return spec(name, serve=serve, env=env, vllm=release, **{"model-config": "m"}, **more)


def test_the_verdicts_are_those_of_vllm(project, repo):
    if importlib.util.find_spec("vllm") is None:
        pytest.skip("vLLM is not installed")
    model = project.write("specs/m/config.json", json.dumps(CONFIG)).parent
    refused, starts = [], []
    for prefill, decode in pairs(80):
        first = half("p", "kv_producer", prefill, model)
        project.write("specs/a.yaml", first + b"\n---\n" + half("d", "kv_consumer", decode, model))
        starts.append([project.run("show", name, "--format", "json").json for name in "pd"])
        second = half("d", "kv_consumer", decode, model, **{"pairs-with": "p"})
        project.write("specs/a.yaml", first + b"\n---\n" + second)
        refused.append(project.run("generate").code != 0)
    done = subprocess.run(
        [sys.executable, repo / "tests/support/vllm_handshake.py"],
        input=json.dumps(starts),
        env=os.environ | {"VLLM_TARGET_DEVICE": "cpu", "VLLM_PLUGINS": "", "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    verdicts = zip(pairs(80), refused, json.loads(done.stdout), strict=True)
    assert [(pair, objection) for pair, ours, objection in verdicts if ours != bool(objection)] == []
    assert 20 < sum(refused) < 60
