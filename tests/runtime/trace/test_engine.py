"""Both vLLM sources on the real engine, beside transformers on the same weights. The cases run at once."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import numpy as np
import pytest

import trace_models
from kube_cluster import free_port
from launchspec.catalog.store import release_order
from launchspec_runtime.trace.prefixes import common_prefix

pytestmark = [pytest.mark.torch, pytest.mark.gpu]

SECONDS = int(os.environ.get("LAUNCHSPEC_TEST_SECONDS", "600"))
SIZES = {"hidden_size": 256, "intermediate_size": 512, "moe_intermediate_size": 128, "head_dim": 64}
SHAPE = {"num_attention_heads": 4, "num_experts": 16, "num_experts_per_tok": 4, "initializer_range": 0.05}
ROWS = [row | {"output_length": 40} for row in trace_models.CHATS] + [
    trace_models.fixture_row(3, "Seven grey geese graze in a green field. " * 20, 60),
    trace_models.fixture_row(4, "one token", 1),
]
SPEC = """
kind: launch
name: tiny
serve:
  model: model
  max-model-len: 2048
  max-num-seqs: 4
  max-num-batched-tokens: 512
  kv-cache-memory-bytes: 268435456
  gpu-memory-utilization: 0.05
  attention-backend: TRITON_ATTN
  enforce-eager: true
  enable-return-routed-experts: true
  host: 127.0.0.1
---
{kind: trace, name: plain, launch: tiny, fixture: rows.jsonl}
---
kind: trace
name: drafts
launch: tiny
fixture: rows.jsonl
serve:
  speculative-config: {method: ngram, num_speculative_tokens: 4, prompt_lookup_min: 1, prompt_lookup_max: 3}
records: {}
---
kind: trace
name: graphs
launch: tiny
serve:
  enforce-eager: null
  max-num-seqs: 1
  compilation-config: {mode: 0, cudagraph_mode: FULL_DECODE_ONLY}
  speculative-config: {method: ngram, num_speculative_tokens: 4, prompt_lookup_min: 1, prompt_lookup_max: 3}
  worker-extension-cls: launchspec_runtime.worker.Extension
decode: {tokens: 48}
chat-template-kwargs: {enable_thinking: false}
prompts: [{label: chat, text: Hello there}, {label: long, synthetic-tokens: 1200}]
---
kind: trace
name: mtp
launch: tiny
fixture: rows.jsonl
serve: {model: drafter, load-format: dummy, speculative-config: {method: mtp, num_speculative_tokens: 4}}
---
{kind: trace, name: slow, launch: tiny, fixture: rows.jsonl, serve: {max-num-seqs: 1}, decode: {tokens: 200}}
"""


class Rig:
    def __init__(self, root):
        self.root, self.deadline, self.children = root, time.monotonic() + SECONDS, []

    def start(self, case, *argv):
        env = os.environ | {"TRITON_CACHE_DIR": str(self.root / f"{case}.triton"), "OMP_NUM_THREADS": "1"}
        with (self.root / f"{case}.out").open("w") as out, (self.root / f"{case}.log").open("w") as log:
            command = [sys.executable, "-m", *argv]
            child = subprocess.Popen(
                command, cwd=self.root, env=env, stdout=out, stderr=log, start_new_session=True
            )
        self.children.append(child)
        return child

    def capture(self, case, *argv):
        options = ("-o", case, "--keep-text", "--format", "json")
        child = self.start(case, "launchspec", "trace", "capture", *argv, *options)
        return child.wait(max(1, self.deadline - time.monotonic()))

    def kill_and_resume(self):
        argv = "slow", "--source", "vllm"
        child = self.start("resumed", "launchspec", "trace", "capture", *argv, "-o", "resumed", "--keep-text")
        first = self.root / "resumed/partial/0.npz"
        while child.poll() is None and not first.exists() and time.monotonic() < self.deadline:
            time.sleep(0.05)
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        return self.capture("resumed", *argv)

    def serve_and_capture(self):
        port = free_port()
        arguments = json.loads((self.root / "generated/trace/plain.json").read_text())["arguments"]
        words = [word for name, own in arguments.items() if name != "model" for word in own]
        server = self.start("serve", "vllm.entrypoints.cli.main", "serve", "model", *words, f"--port={port}")
        url = f"http://127.0.0.1:{port}"
        while server.poll() is None and time.monotonic() < self.deadline:
            try:
                urllib.request.urlopen(f"{url}/health", timeout=5).close()
                return self.capture("server", "plain", "--url", url)
            except OSError:
                time.sleep(0.5)
        return (self.root / "serve.log").read_text()[-3000:]

    def stop(self):
        for child in self.children:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()


@pytest.fixture(scope="module")
def captured(request, tmp_path_factory):
    """A function from a case to its report, routes and folder. Only the selected tests' cases run."""
    root = tmp_path_factory.mktemp("engine")
    rig = Rig(root)
    (root / "specs").mkdir()
    (root / "specs/a.yaml").write_text(SPEC)
    (root / "specs/rows.jsonl").write_text(trace_models.jsonl(ROWS))
    subprocess.run([sys.executable, "-m", "launchspec", "generate"], cwd=root, check=True)
    trace_models.save_model(root / "model", dtype="bfloat16", **SIZES, **SHAPE)
    drafter = {"num_attention_heads": 4, "num_nextn_predict_layers": 1}
    trace_models.save_model(root / "drafter", "glm4_moe", "bfloat16", **SIZES, **drafter)

    def result(case):
        assert runs[case].result() == 0, (root / f"{case}.log").read_text()[-3000:]
        return (
            json.loads((root / f"{case}.out").read_text()),
            np.load(root / case / "routes.npz"),
            root / case,
        )

    cases = {
        "transformers": (rig.capture, "transformers", "plain"),
        "vllm": (rig.capture, "vllm", "plain", "--source", "vllm"),
        "server": (rig.serve_and_capture,),
        "resumed": (rig.kill_and_resume,),
        **{name: (rig.capture, name, name, "--source", "vllm") for name in ("drafts", "graphs", "mtp")},
    }
    chosen = {item.callspec.params["case"] for item in request.session.items if item.path == request.path}
    with ThreadPoolExecutor(len(cases)) as pool:
        runs = {case: pool.submit(*cases[case]) for case in {"transformers", *chosen}}
        yield result
        rig.stop()


@pytest.mark.parametrize("case", ["vllm", "server", "drafts"])
def test_vllm_routes_as_transformers_does(captured, case):
    (report, routes, _), (expected, reference, _) = captured(case), captured("transformers")
    same = []
    for ours, theirs in zip(report["requests"], expected["requests"], strict=True):
        assert ours["routed_shape"] == theirs["routed_shape"]
        # bfloat16 can turn a near tie the other way, and the texts differ from there on.
        agreeing = common_prefix(ours["output_token_ids"], theirs["output_token_ids"])
        rows, name = ours["prompt_tokens_vllm"] + agreeing, f"row_{ours['row_id']}"
        same.append((np.sort(routes[name][:rows]) == np.sort(reference[name][:rows])).all(axis=2).ravel())
    same = np.concatenate(same)
    print(f"{case}: {same.mean():.2%} of {len(same)} expert sets equal transformers'")
    assert same.mean() > 0.9
    assert report["prefix_pairs"] == expected["prefix_pairs"] != []


@pytest.mark.parametrize("case", ["vllm", "server"])
def test_the_dense_layer_is_left_out(captured, case):
    report, routes, _ = captured(case)
    assert report["model"]["moe_layers"] == [1, 2, 3]
    assert routes["row_10"].shape == (len(trace_models.OPENING) + 2 + 40 - 1, 3, 4)
    assert [phase["unfilled_cells"] for phase in report["phases"].values()] == [0, 0]


@pytest.mark.parametrize("case", ["vllm", "drafts"])
def test_the_worker_measures_an_expert(captured, case):
    assert captured(case)[0]["model"]["expert_bytes"] == [3 * 256 * 128 * 2] * 3


@pytest.mark.parametrize("case", ["drafts", "graphs", "mtp"])
def test_rejected_drafts_are_kept_with_their_step_or_said_to_be_absent(captured, case):
    report, _, folder = captured(case)
    if not (0, 22) <= release_order(version("vllm")) < (0, 31):
        assert report["capture_contract"]["draft_rows"] == "absent"
        assert not (folder / "steps.npz").exists()
        return
    assert report["capture_contract"]["draft_rows"] == "captured"
    steps = np.load(folder / "steps.npz")
    sizes = np.concatenate([steps[f"steps_{request['row_id']}"] for request in report["requests"]])
    rejected = np.concatenate([steps[f"rejected_{request['row_id']}"] for request in report["requests"]])
    print(f"{case}: {len(sizes)} steps, {sizes[:, 0].sum()} accepted and {len(rejected)} rejected rows")
    assert sizes[:, 0].sum() == report["phases"]["decode"]["token_count"]
    assert sizes.sum(axis=1).max() == 5
    # A draft head with random weights is never right.
    assert case == "mtp" or sizes[:, 0].max() > 1
    assert len(rejected) == sizes[:, 1].sum() > 0
    assert rejected.min() >= 0


@pytest.mark.parametrize("case", ["resumed"])
def test_a_killed_capture_resumes(captured, case):
    report, _, folder = captured(case)
    assert "resuming: 1 of 5" in folder.with_suffix(".log").read_text()
    assert [request["generated_tokens"] for request in report["requests"]] == [200] * 5
    assert report["prefix_pairs"] == captured("transformers")[0]["prefix_pairs"]
