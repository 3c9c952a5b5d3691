import json

import pytest

import vllm_parser
from launchspec_runtime.trace.table import read_table
from trace_models import CHATS, jsonl

LAUNCH = """
kind: launch
name: served
serve:
  model: org/moe
  max-num-seqs: 64
  enable-prefix-caching: false
  pipeline-parallel-size: 2
  speculative-config: {method: mtp, num_speculative_tokens: 4}
switches: {LEVEL: {doc: How much., default: 1, sets: env.PROBE}}
---
kind: trace
name: t
launch: served
"""
PROMPTS = "prompts: [{label: a, text: Hi}]\n"


@pytest.mark.torch
def test_a_trace_takes_the_launchs_arguments_with_its_own_on_top(project, monkeypatch):
    project.write("specs/long.txt", b"\xef\xbb\xbfFrom a file\r\n")
    project.generate(
        LAUNCH
        + "serve: {max-num-seqs: 1, pipeline-parallel-size: null,\n"
        + "  speculative-config: {model: {$expand: '${D}'}}}\n"
        + "defaults: {LEVEL: 2}\n"
        + "prompts: [{label: a, text: '{{ $HOME }}'}, {label: b, file: long.txt}]"
    )
    monkeypatch.setenv("D", 'a "draft"')
    table = read_table(project.root / "generated/trace/t.json")
    assert (table.source, table.decode_policy, table.env) == ("transformers", "up_to_512", {"PROBE": "2"})
    assert [prompt.text for prompt in table.suite] == ["{{ $HOME }}", "From a file"]
    assert (table.flag("enable-prefix-caching"), table.speculative) == (False, True)
    assert "--max-num-seqs 64" in project.read("generated/launch/served.env")
    assert vllm_parser.parse([word for name in table.arguments for word in table.words(name)]) == {
        "model": "org/moe",
        "max_num_seqs": 1,
        "enable_prefix_caching": False,
        "speculative_config": {"method": "mtp", "num_speculative_tokens": 4, "model": 'a "draft"'},
    }


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("", "a trace needs exactly one of prompts and fixture"),
        (PROMPTS + "fixture: rows.jsonl", "a trace needs exactly one of prompts and fixture"),
        ("prompts: [{label: a}]", "a prompt needs exactly one of text, file and synthetic-tokens"),
        ("prompts: [{label: a, text: ' '}]", "this prompt is empty"),
        ("fixture: row.jsonl", 'did you mean "rows.jsonl"?'),
        (PROMPTS + "decode: {tokens: 0}", "a.yaml:15:18"),
        (PROMPTS + "decode: {tokens: 1, max-tokens: 2}", "decode needs exactly one of"),
        (PROMPTS + "pins: {vllm: 0.20.0}", "the transformers source cannot check a pin of vllm"),
        (PROMPTS + "pins: {vllm-commit: main}", "must be 7 to 40 hex digits"),
        (PROMPTS + "source: vllm", "no routed experts when pipeline-parallel-size is above 1"),
        (PROMPTS + "serve: {model: null}", 'launch "served" names no model'),
        (PROMPTS + "vllm: 0.25.0\nserve: {max-num-sequences: 1}", "max-num-seqs"),
    ],
)
def test_a_bad_trace_is_refused(project, rest, message):
    project.write("specs/rows.jsonl", jsonl(CHATS))
    assert message in project.refuse(LAUNCH + rest)


def test_an_unknown_launch(project):
    assert 'did you mean "served"?' in project.refuse(
        LAUNCH.replace("launch: served", "launch: serve") + PROMPTS
    )


def test_the_reference_captures(repo):
    fixture, suite = (read_table(repo / f"generated/trace/{name}.json") for name in ("fixture", "suite"))
    assert (fixture.pins, fixture.decode_policy) == ({"vllm": "0.20.0"}, "exact_trace_output_length")
    assert fixture.option("attention-backend") == "FLASH_ATTN"
    limits = [suite.option(name) for name in ("max-num-seqs", "max-model-len", "max-num-batched-tokens")]
    assert (limits, suite.ring, suite.template_kwargs) == (
        ["1", "32768", "512"],
        8192,
        {"enable_thinking": False},
    )
    assert json.loads(suite.option("speculative-config"))["num_speculative_tokens"] == 4
    assert [prompt.synthetic_tokens for prompt in suite.suite] == [0] * 5 + [8000, 24000]


CONNECTOR = "kv-transfer-config: {kv_connector: %sConnector, kv_role: kv_both}"


@pytest.mark.parametrize(
    ("release", "serve", "is_refused"),
    [
        ("null", CONNECTOR % "Offloading", True),
        ("0.21.0", CONNECTOR % "Nixl", False),
        ("0.22.0", CONNECTOR % "Offloading", True),
        ("0.31.0", CONNECTOR % "Offloading", False),
        ("0.34.0", CONNECTOR % "Nixl", True),
        ("0.35.0", CONNECTOR % "Nixl", False),
        ("0.35.0", "decode-context-parallel-size: 2", True),
        ("0.36.0", "decode-context-parallel-size: 2", False),
        ("0.36.0", "prefill-context-parallel-size: 2", True),
        ("0.30.0", "enable-prefix-caching: false", False),
        ("0.31.0", "enable-prefix-caching: false", True),
        ("0.35.0", "no-enable-prefix-caching: true", True),
    ],
)
def test_what_a_release_cannot_trace(project, release, serve, is_refused):
    launch = f"kind: launch\nname: a\nvllm: {release}\nserve: {{model: m, {serve}}}\n"
    project.write("specs/a.yaml", f"{launch}---\nkind: trace\nname: t\nlaunch: a\nsource: server\n{PROMPTS}")
    result = project.run("generate")
    assert (result.code, "returns no routed experts" in result.err) == (2 * is_refused, is_refused)


@pytest.mark.parametrize(
    ("config", "is_dense"),
    [
        ({"model_type": "qwen3"}, True),
        ({"model_type": "gemma4", "text_config": {"enable_moe_block": False, "num_experts": None}}, True),
        ({"model_type": "gemma4", "text_config": {"enable_moe_block": True, "num_experts": 8}}, False),
        ({"model_type": "qwen3_moe"}, False),
    ],
)
def test_a_dense_model_has_nothing_to_trace(project, config, is_dense):
    project.write("specs/config.json", json.dumps(config))
    project.write("specs/a.yaml", f"{LAUNCH}model-config: config.json\n{PROMPTS}")
    result = project.run("generate")
    assert (result.code, "the config of a dense model" in result.err) == (2 * is_dense, is_dense)


@pytest.mark.parametrize(
    ("decode", "policy"), [("", "exact_trace_output_length"), ("decode: {max-tokens: 512}", "up_to_512")]
)
def test_a_fixture_given_for_a_suite_keeps_its_lengths_unless_the_spec_says_otherwise(
    project, decode, policy
):
    project.generate(f"{LAUNCH}serve: {{pipeline-parallel-size: null}}\n{PROMPTS}{decode}")
    path = project.root / "generated/trace/t.json"
    assert (read_table(path).decode_policy, read_table(path, True).decode_policy) == ("up_to_512", policy)
