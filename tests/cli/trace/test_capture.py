import hashlib
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import trace_models
from trace_models import CHATS, OPENING, fixture_row, jsonl

pytestmark = pytest.mark.torch

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

FIXTURE = "fixture: rows.jsonl"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trace_models.save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def capture(project, model, monkeypatch):
    monkeypatch.setenv("TINY_MODEL", str(model))

    def run(trace, *options, rows=CHATS):
        project.write("specs/rows.jsonl", jsonl(rows))
        launch = '{kind: launch, name: tiny, serve: {model: {$expand: "${TINY_MODEL}"}}, env: {LEAKS: 1}}'
        project.generate(f"{launch}\n---\n{{kind: trace, name: t, launch: tiny, {trace}}}")
        return project.run("trace", "capture", *options)

    return run


def test_a_fixture_gives_the_npz_and_its_report(project, capture):
    result = capture(FIXTURE)
    assert result.code == 0, result.err
    assert "[3/3] 12: 63 prompt and 9 output tokens" in result.err
    assert "LEAKS" not in os.environ
    folder = project.root / "traces/t"
    assert sorted(os.listdir(folder)) == ["report.json", "routes.npz"]
    routes = np.load(folder / "routes.npz")
    assert {name: (array.dtype, array.shape) for name, array in routes.items()} == {
        "row_10": (np.int16, (47, 3, 2)),
        "row_11": (np.int16, (34, 3, 2)),
        "row_12": (np.int16, (71, 3, 2)),
    }
    text = project.read("traces/t/report.json")
    report = json.loads(text)
    assert text == json.dumps(report, sort_keys=True, indent=2) + "\n"
    assert "lighthouse" not in text + result.out + result.err + project.read("generated/trace/t.json")
    assert report["environment"]["dtype"] == "float32"
    contract = report["capture_contract"]
    assert (contract["decode_policy"], contract["contains_prompt_text"]) == (
        "exact_trace_output_length",
        False,
    )
    assert contract["fixture_sha256"] == hashlib.sha256(jsonl(CHATS).encode()).hexdigest()
    assert report["requests"][2] == {
        "fixture_index": 2,
        "row_id": 12,
        "label": "turn 2",
        "turn": 2,
        "input_length_trace": 61,
        "prompt_tokens_vllm": 63,
        "chat_wrapper_delta": 2,
        "generated_tokens": 9,
        "requested_decode_tokens": 9,
        "routed_shape": [71, 3, 2],
        "prompt_sha256": CHATS[2]["prompt_sha256"],
        "trace_hash_blocks": 4,
    }
    assert report["prefix_pairs"] == [
        {
            "parent_row_id": 10,
            "child_row_id": 12,
            "trace_hash_common_prefix_blocks": 2,
            "vllm_token_common_prefix": 1 + len(OPENING),
            "vllm_full_common_blocks_16": 2,
        }
    ]
    decode = np.concatenate([routes["row_10"][42:], routes["row_12"][63:]])
    assert (
        report["phases"]["decode"]["all_layers"]["counts"]
        == np.bincount(decode.ravel(), minlength=8).tolist()
    )


def test_a_fixed_length_another_fixture_and_text_on_request(project, capture):
    project.write(
        "own.jsonl", jsonl([fixture_row(0, "私のプロンプト")]).replace("\n", "\r\n").encode("utf-8-sig")
    )
    options = "--fixture", "own.jsonl", "--keep-text", "--format", "json"
    report = capture(f"{FIXTURE}, decode: {{tokens: 1}}", *options).json
    assert report["capture_contract"]["decode_policy"] == "fixed_override_1"
    assert report["capture_contract"]["contains_prompt_text"]
    assert [request["prompt"] for request in report["requests"]] == ["私のプロンプト"]
    assert report["phases"]["decode"]["all_layers"]["load_cv"] is None


def test_a_suite_gives_records_that_load_with_weights_only(project, capture):
    result = capture(
        "prompts: [{label: chat, text: Hi}, {label: long, synthetic-tokens: 2000}], decode: {tokens: 8}, "
        "records: {ring: 5}, chat-template-kwargs: {enable_thinking: false}"
    )
    assert result.code == 0, result.err
    chat, long = torch.load(project.root / "traces/t/records.pt", weights_only=True)
    assert (chat["label"], chat["prompt_tokens"], chat["output_tokens"]) == (
        "chat",
        4 + len("no thinking"),
        8,
    )
    assert long["prompt_tokens"] == pytest.approx(2000, rel=0.05)
    assert chat["prefill_histogram"].sum(dim=1).tolist() == [2 * chat["prompt_tokens"]] * 3
    assert (
        chat["decode_routes"].tolist() == np.load(project.root / "traces/t/routes.npz")["row_0"][-5:].tolist()
    )
    assert (chat["decode_step"].tolist(), chat["dropped_rows"]) == ([2, 3, 4, 5, 6], 2)
    assert "never unpickles" in project.run("trace", "size", "traces/t/records.pt").err


def test_a_killed_capture_resumes_to_the_same_bytes(project, capture):
    rows = [*CHATS[:2], *(fixture_row(index, f"Row {index}", 25) for index in range(3, 9)), CHATS[2]]
    assert capture(FIXTURE, "-o", "whole", rows=rows).code == 0
    command = [sys.executable, "-m", "launchspec", "trace", "capture"]
    with subprocess.Popen(command, cwd=project.root, stderr=subprocess.PIPE, text=True) as child:
        assert any(line.startswith("[2/9]") for line in child.stderr)
        child.send_signal(signal.SIGSTOP)
        second = project.run("trace", "capture")
        child.kill()
    assert "another capture is writing to traces/t" in second.err
    assert not any(b"lighthouse" in path.read_bytes() for path in project.root.glob("traces/t/partial/*"))
    resumed = project.run("trace", "capture")
    assert "resuming" in resumed.err
    assert "[2/9]" not in resumed.err
    for name in "report.json", "routes.npz":
        assert (project.root / "traces/t" / name).read_bytes() == (project.root / "whole" / name).read_bytes()


def test_a_model_with_no_experts_is_refused_before_its_weights_load(capture, tmp_path):
    (trace_models.save_model(tmp_path / "dense", "qwen3") / "model.safetensors").unlink()
    result = capture(FIXTURE, "--model", "dense")
    assert (result.code, "error: dense has no routed experts" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("trace", "options", "message"),
    [
        ("pins: {torch: 1.0.0}", ["--model", "/absent"], "pins torch 1.0.0, but this is"),
        ("source: vllm, pins: {vllm: 0.20.1}", ["--model", "/absent"], "pins vllm 0.20.1, but this is"),
        ("serve: {max-model-len: 64}", [], "row 12 has 63 prompt tokens and up to 9 to decode"),
        ("doc: x", ["--model", "specs"], "transformers cannot load specs"),
        ("doc: x", ["--source", "server"], "the server source needs --url"),
        ("doc: x", ["--url", "localhost:8000"], "is not a server's address"),
        ("doc: x", ["--fixture", "absent.jsonl"], "there is no fixture absent.jsonl"),
        ("doc: x", ["tt"], 'did you mean "t"?'),
    ],
)
def test_refusals(project, capture, trace, options, message):
    result = capture(f"{FIXTURE}, {trace}", *options)
    assert (result.code, message in result.err) == (2, True), result.err
    assert not list(project.root.glob("traces/t/**/*.npz"))


def test_a_table_needs_its_variables_and_a_known_format(project, capture, monkeypatch):
    monkeypatch.delenv("TINY_MODEL")
    assert "the launch needs $TINY_MODEL, which is not set" in capture(FIXTURE).err
    project.write("newer.json", project.read("generated/trace/t.json").replace('"format": 1', '"format": 2'))
    assert "has format 2; this runtime reads 1" in project.run("trace", "capture", "newer.json").err
    project.write("other.json", "[]")
    assert "is not a trace table" in project.run("trace", "capture", "other.json").err
