import pytest

import vllm_parser
from import_runs import imported, refused, spec

CONFIG = """\
---
# For one H100 (설정 ✅).

model: Qwen/Qwen3-8B
max_model_len: 010   # YAML 1.1 reads this as octal
trust-remote-code: yes
no-enable-prefix-caching: true
# Meant to turn it off.
disable-log-stats: false
served-model-name: [a, b]
gpu-memory-utilization: 0.90
compilation-config: '{"pass_config": {"fuse_norm_quant": true}}'
hf-overrides:
  rope: {factor: 2.0, on_demand: off}
chat-template: |
  # not a comment
  {{ messages }}
"""


@pytest.mark.torch
def test_vllm_reads_the_same_settings(project):
    imported(project, {"a.yaml": CONFIG})
    after = vllm_parser.parse(["--config", "generated/launch/a.serve.yaml"], cwd=project.root)
    assert after == vllm_parser.parse(["--config", "a.yaml"], cwd=project.root)
    assert after["max_model_len"] == 8


@pytest.mark.torch
def test_false_really_turns_a_flag_off(project):
    result = imported(project, {"a.yaml": "model: m\nenable-prefix-caching: false\nfork-flag: false\n"})
    assert "vLLM before 0.28.0 ignores enable-prefix-caching: false" in result.err
    assert "vLLM ignores fork-flag: false, so the spec has it as a comment" in result.err
    after = vllm_parser.parse(["--config", "generated/launch/a.serve.yaml"], cwd=project.root)
    assert after == {"model": "m", "enable_prefix_caching": False}


def test_comments_and_nested_json(project):
    imported(project, {"a.yaml": CONFIG})
    text = project.read("specs/a.yaml")
    assert "  max-model-len: 8  # YAML 1.1 reads this as octal\n" in text
    assert "  # Meant to turn it off.\n  # disable-log-stats: false had no effect in vLLM.\n" in text
    assert text.count("not a comment") == 1
    assert spec(project, "a")["doc"] == "For one H100 (설정 ✅)."
    assert spec(project, "a")["serve"]["compilation-config"] == {"pass_config": {"fuse_norm_quant": True}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("port: 8001\nhost:\n", 'vLLM reads the empty host as the text "None" [cannot-import]\n  a.yaml:2:1'),
        ("allowed-origins: [a, b]\n", "--allowed-origins takes one [cannot-import]\n  a.yaml:1:1"),
        ("port: 1\nport: 2\n", 'duplicate key "port"'),
        ("port: 8001\n---\nport: 8002\n", "a second YAML document [cannot-import]\n  a.yaml:3:1"),
        ("colour: red\n", "import does not know this kind of file"),
        ("kind: launch\nname: a\n", "this is a spec already"),
        ("", "a.yaml is empty"),
    ],
)
def test_refusals(project, text, expected):
    assert expected in refused(project, "a.yaml", text)
