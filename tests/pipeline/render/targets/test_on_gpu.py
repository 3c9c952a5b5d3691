"""A generated script starts real vLLM, which answers a completion."""

import contextlib
import json
import os
import signal
import subprocess
import time
import urllib.request

import pytest

import launch_consumers as start
import vllm_parser
from kube_cluster import free_port
from launch_samples import expand, generate

TINY_MODEL = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "dtype": "bfloat16",
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "vocab_size": 512,
    "max_position_embeddings": 512,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
NAME = "tiny $HOME 'model'"
START_SECONDS = 280
# Whatever proxy the machine has, these requests are for loopback.
_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


@pytest.fixture
def launch(project):
    """The script, and the variables to start it with."""
    model = project.write("my model/config.json", json.dumps(TINY_MODEL)).parent
    serve = {
        "model": expand("${MODEL}"),
        "served-model-name": NAME,
        "host": "127.0.0.1",
        "port": expand("${PORT}"),
        "load-format": "dummy",
        "skip-tokenizer-init": True,
        "enforce-eager": True,
        "enable-prefix-caching": False,
        "attention-backend": "TRITON_ATTN",
        # Without it, vLLM would refuse the length that the switch is given.
        "hf-overrides": {"max_position_embeddings": 2048},
        "max-num-seqs": 4,
        "kv-cache-memory-bytes": 2**26,
        "gpu-memory-utilization": 0.05,
    }
    env = {
        "VLLM_API_KEY": expand("${KEY}"),
        "VLLM_NO_USAGE_STATS": 1,
        "VLLM_HOST_IP": "127.0.0.1",
        "HF_HUB_OFFLINE": 1,
    }
    switches = {"LENGTH": {"type": "integer", "default": 256, "sets": "serve.max-model-len"}}
    file = generate(project, "sh", "script", vllm="0.25.0", env=env, serve=serve, switches=switches)
    return file, {"MODEL": str(model), "PORT": str(free_port()), "KEY": "a key", "LENGTH": "1024"}


@pytest.mark.services
def test_vllm_accepts_the_script_and_the_model_without_a_gpu(launch):
    settings = vllm_parser.parse(start.script(*launch).argv[2:])
    assert (settings["served_model_name"], settings["max_model_len"]) == ([NAME], 1024)
    model = vllm_parser.read_model(TINY_MODEL, settings["hf_overrides"], max_model_len=1024)
    assert (model["max_model_len"], model["head_size"]) == (1024, 64)


@pytest.mark.gpu
def test_a_generated_script_starts_vllm_which_answers_a_completion(launch, tmp_path):
    file, given = launch

    def ask(path, body=None, key=given["KEY"]):
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        url = f"http://127.0.0.1:{given['PORT']}{path}"
        with _open(
            urllib.request.Request(url, body and json.dumps(body).encode(), headers), timeout=120
        ) as reply:
            return json.load(reply)

    with _running(file, given, tmp_path / "log") as server:
        (model,) = _once_up(lambda: ask("/v1/models"), server)["data"]
        assert (model["id"], model["max_model_len"]) == (NAME, 1024)
        request = {"model": NAME, "prompt": [5, 6, 7], "max_tokens": 8, "temperature": 0}
        answer = ask("/v1/completions", request | {"ignore_eos": True, "return_token_ids": True})
        assert len(answer["choices"][0]["token_ids"]) == answer["usage"]["completion_tokens"] == 8
        with pytest.raises(urllib.request.HTTPError, match="401"):
            ask("/v1/models", key="another")


@contextlib.contextmanager
def _running(file, given, log):
    with log.open("wb") as output:
        server = subprocess.Popen(
            [file], env=os.environ | given, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        print(log.read_text(errors="replace")[-8000:])


def _once_up(ask, server):
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return ask()
        except urllib.request.HTTPError:
            raise
        except OSError:
            time.sleep(1)
    pytest.fail(f"vLLM did not come up; its exit status is {server.returncode}")
