"""Rules: a name on every problem, `allow` and `--strict`."""

import ast
import json
import re

import pytest

import kernel_samples
from launch_samples import spec, with_tables
from launchspec import SpecError, compile_project
from launchspec.base.rules import FINDINGS, RULES, Rule
from launchspec.reference_pages import rule_page

CONFIG = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "num_hidden_layers": 4,
    "num_attention_heads": 24,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "max_position_embeddings": 262144,
}
OLD_FLAG = ["old", "1.0", None, {"style": "single", "types": ["integer"], "deprecated": True}]
FORK = {"format": 1, "releases": ["1.0"], "flags": [OLD_FLAG], "keys": [], "variables": []}
L2NORM = "l2norm_fwd_kernel: [{key: [128, 1], dtypes: [bf16, bf16, f32], kwargs: {%s}}]"


def checked(serve, **more):
    return {"vllm": "0.25.0", "serve": {"model": "m", **serve}, **more}


def fitted(serve, config="config.json"):
    return {"model-config": config, "serve": {"model": "m", **serve}}


def on_nodes(serve, head=None, worker=None):
    nodes = {"head": {"serve": head or {}}, "worker": {"serve": worker or {}}}
    return {"serve": {"model": "m", "master-addr": "head", **serve}, "nodes": nodes}


def in_container(serve, env=None, **container):
    container = {"image": "vllm/vllm-openai", **container}
    return {"serve": {"model": "m", **serve}, "env": env, "container": container, "targets": ["compose"]}


TWO = {"tensor-parallel-size": 2}
# For each finding, the sections of a launch that breaks that rule and no other, or else a kernels spec.
EXAMPLES = {
    "unknown-flag": checked({"max-model-lem": 1}),
    "ambiguous-flag": checked({"max-num": 1}),
    "unknown-json-key": checked({"speculative-config": {"methdo": "mtp"}}),
    "unknown-variable": checked({}, env={"VLLM_PORTT": 1}),
    "refused-value": checked({"dtype": "float17"}),
    "out-of-range": checked({"gpu-memory-utilization": 90}),
    "unknown-parser": checked({"reasoning-parser": "from_a_plugin"}),
    "unknown-choice": checked({"quantization": "from_a_plugin"}),
    "misread-value": checked({"revision": True}),
    "deprecated-flag": {"vllm": {"catalog": "fork.json"}, "serve": {"old": 1}},
    "repeated-flag": checked({"max-model-len": 8, "max-model-le": 8}),
    "missing-tool-parser": checked({"enable-auto-tool-choice": True}),
    "refused-together": checked({"kv-transfer-config": {"kv_connector": "NixlConnector"}}),
    "idle-setting": checked({"enforce-eager": True, "jit-monitor-mode": "error"}, vllm="0.35.0"),
    "empty-api-key": checked({"api-key": {"$expand": "${KEY-}"}}),
    "image-release": checked({}) | in_container({}, image="vllm/vllm-openai:v0.26.0", gpus="all"),
    "repeated-command": checked({"model": "m --dtype auto"}, targets=["script"]),
    "indivisible-heads": fitted({"tensor-parallel-size": 5}),
    "context-too-long": fitted({"max-model-len": 300000}),
    "pool-too-small": fitted({"kv-cache-memory-bytes": "1M", "max-model-len": 8192}),
    "pool-unknown": fitted({"kv-cache-memory-bytes": "1G"}, "hybrid.json"),
    "unused-tool-parser": checked({"tool-call-parser": "hermes"}),
    "wrong-tool-parser": checked(
        {
            "tool-call-parser": "hermes",
            "enable-auto-tool-choice": True,
            "chat-template": "{{'[TOOL_CALLS]'}}",
        },
        targets=["script"],
    ),
    "no-chat-template": fitted({}, "."),
    "adapter-rank": checked({"enable-lora": True, "lora-modules": ["tuned=."]}),
    "misplaced-override": fitted({"hf-overrides": {"text_config": {"head_dim": 64}}}),
    "debugging-left-on": checked({}, env={"CUDA_LAUNCH_BLOCKING": 1}),
    "ambiguous-text": checked({"hf-overrides": {"a": {"$template": "{{ x }}"}}}, matrix={"x": {"None": {}}}),
    "nothing-to-remove": checked({"hf-overrides": {"sliding_window": None}}),
    "untyped-switch": checked({}, switches={"T": {"sets": "serve.override-generation-config.temperature"}}),
    "joined-by-spaces": checked({}, env={"UCX_TLS": ["rc", "sm"]}),
    "glob-in-arguments": checked({"ignore-patterns": ["*.pt"]}),
    "too-long-to-start": checked({"chat-template": "{{ x }}" * 20000}, targets=["script"]),
    "no-restart": in_container({}, gpus="all", restart="on-failure"),
    "nodes-disagree": on_nodes(TWO, {"seed": 1}),
    "uneven-gpus": on_nodes({"tensor-parallel-size": 3}),
    "nnodes-with-ray": on_nodes(TWO | {"nnodes": 2, "distributed-executor-backend": "ray"}),
    "wrong-node-role": on_nodes(TWO, worker={"headless": False}),
    "replica-ranks": on_nodes({"data-parallel-size": 3, "data-parallel-size-local": 1}),
    "pair-disagrees": checked(
        {"kv-transfer-config": {"kv_connector": "NixlConnector", "kv_role": "kv_producer"}},
        name="a{{ x }}",
        matrix={"x": {"1": {}, "2": {"pairs-with": "a1"}}},
    ),
    "no-head-address": on_nodes(TWO | {"master-addr": None}),
    "unknown-mapped-flag": {"serve": {"port": 1}, "targets": {"env": {"map": {"PORT": "serve.prot"}}}},
    "runtime-omitted": {"serve": {"model": "m"}, "kernels": "pins", "targets": {"env": {"omit": ["serve"]}}},
    "too-few-gpus": checked(TWO, gpu={"name": "H100", "count": 1}),
    "container-without-gpu": in_container({}),
    "host-gpu-ids": in_container({}, {"CUDA_VISIBLE_DEVICES": 3}, gpus=[3]),
    "small-shared-memory": in_container(TWO, gpus="all"),
    "file-not-mounted": in_container({"chat-template": "/srv/chat.jinja"}, gpus="all"),
    "unknown-field": in_container({}) | {"targets": {"kubernetes": {"pod": {"nodeSelecter": {"a": "b"}}}}},
    "unreachable-probe": in_container({})
    | {"targets": {"kubernetes": {"container": {"readinessProbe": {"httpGet": {"port": 9}}}}}},
    "unknown-kernel": kernel_samples.spec("l2norm_fwd_kernal: [{kwargs: {BT: 8}}]"),
    "kernel-mismatch": kernel_samples.spec(L2NORM % "BT: 24"),
    "choice-not-offered": kernel_samples.spec(
        "chunk_gated_delta_rule_fwd_kernel_h_blockdim64: [{kwargs: {BV: 32}}]", device="cuda:sm103"
    ),
    "warmup-outdated": checked({}, vllm="0.27.0", warmup=["sparse-mla"]),
    "unmatched-kernel-key": kernel_samples.spec("l2norm_fwd_kernel: [{key: [1], kwargs: {BT: 8}}]"),
}
# Only other commands report these, and their tests have the examples.
ELSEWHERE = {"start-refused", "tight-fit", "start-unknown"}
ELSEWHERE |= {"unknown-reference", "not-locked", "floating-reference", "literal-secret", "no-start-cache"}
WARNED = {"kind": "launch", "name": "a", **EXAMPLES["unknown-parser"]}


def problems(project, *documents):
    """What the specs get, with these documents in one more file."""
    if documents:
        project.write("specs/more.yaml", "\n---\n".join(map(json.dumps, documents)))
    try:
        return compile_project(project.root / "specs")[0].warnings
    except SpecError as error:
        return error.problems


def rules(project, *documents):
    return [problem.rule for problem in problems(project, *documents)]


def test_each_finding_has_an_example():
    assert EXAMPLES.keys() <= FINDINGS, "add the rule to _rules.py, in a group of findings"
    assert EXAMPLES.keys() >= FINDINGS - ELSEWHERE, "add an example of the rule to EXAMPLES"


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_finding_is_named_and_only_its_own_name_silences_it(project, repo, name):
    project.write("specs/config.json", json.dumps(CONFIG))
    project.write("specs/hybrid.json", json.dumps(CONFIG | {"model_type": "qwen3_next"}))
    project.write("specs/tokenizer_config.json", '{"eos_token": "</s>"}')
    project.write("specs/adapter_config.json", '{"r": 64}')
    project.write("specs/fork.json", json.dumps(FORK))
    example = EXAMPLES[name]

    def allowing(names):
        if isinstance(example, str):
            project.write("specs/a.yaml", example)
            return problems(project, {"kind": "project", "allow": names})
        if "kernels" in example or "warmup" in example:
            with_tables(project, repo)
        project.write("specs/a.yaml", spec(**example, allow=names))
        return problems(project)

    found = allowing(sorted(FINDINGS - {name}))
    assert [problem.rule for problem in found] == [name], "is its check in check/_table.py?"
    assert found[0].severity == RULES[name].severity
    assert found[0].positions
    assert allowing([name]) == (), "give report.add the launch itself, not its name"


def test_not_understood_is_a_warning_of_lint_that_its_allow_silences(project):
    project.write("a.yaml", "image: vllm\n  args: [")
    (found,) = project.run("lint", "a.yaml", "--format", "json").json["problems"]
    assert (found["rule"], found["severity"]) == ("not-understood", "warning")
    assert project.run("lint", "a.yaml", "--strict").code == 1
    assert project.run("lint", "a.yaml", "--strict", "--allow", "not-understood").code == 0


def test_allow_holds_only_for_the_launches_that_have_its_layer(project):
    base = {"kind": "base", "name": "b", **checked({"sede": 1})}
    overlay = {"kind": "overlay", "name": "fork", "allow": ["unknown-flag"]}
    options = {"in": {"overlays": ["fork"]}, "out": {}, "reset": {"overlays": ["fork"], "allow": None}}
    launch = {"kind": "launch", "name": "{{ x }}", "base": "b", "matrix": {"x": options}}
    assert [problem.launches for problem in problems(project, base, overlay, launch)] == [("out", "reset")]


def test_allow_adds_up_over_the_layers(project):
    launch = {**WARNED, "env": {"VLLM_PORTT": 1}, "allow": ["unknown-parser"]}
    assert rules(project, launch) == ["unknown-variable"]
    assert rules(project, launch, {"kind": "project", "allow": ["unknown-variable"]}) == []


def test_a_nodes_allow_holds_for_its_own_settings_and_for_what_compares_nodes(project):
    launch = {"kind": "launch", "name": "a", "vllm": "0.25.0", **on_nodes(TWO, {"seed": 1})}
    head, worker = launch["nodes"].values()
    head["env"], worker["env"] = {"VLLM_HEAD": 1}, {"VLLM_WORKER": 1}
    worker["allow"] = ["unknown-variable", "nodes-disagree"]
    (left,) = problems(project, launch)
    assert "VLLM_HEAD" in left.message


def test_an_allowed_finding_of_nodes_hides_no_other(project):
    launch = {"kind": "launch", "name": "a", **on_nodes({"tensor-parallel-size": 3}, {"seed": 1})}
    assert rules(project, launch) == ["nodes-disagree"]
    assert rules(project, launch | {"allow": ["nodes-disagree"]}) == ["uneven-gpus"]


def test_a_trace_has_its_launchs_allow_and_its_own(project):
    trace = {"kind": "trace", "name": "t", "launch": "a", "prompts": [{"label": "x", "text": "y"}]}
    launch, trace = WARNED | {"allow": ["unknown-parser"]}, trace | {"serve": {"sede": 1}}
    assert rules(project, launch, trace) == ["unknown-flag"]
    assert rules(project, launch, trace | {"allow": ["unknown-flag"]}) == []
    assert rules(project, launch, trace | {"kernels": "absent"}) == ["unknown-name"]


@pytest.mark.parametrize("holder", ["launch", "project"])
def test_allow_cannot_silence_a_malformed_spec(project, holder):
    documents = {"launch": {"kind": "launch", "name": "a"}, "project": {"kind": "project"}}
    documents["launch"] |= {"switches": {"A": {}}, "env": {"A": 1}}
    documents[holder]["allow"] = ["variable-clash", "bad-allow"]
    assert sorted(rules(project, *documents.values())) == ["bad-allow", "bad-allow", "variable-clash"]


def test_a_misspelt_rule_is_an_error_even_in_an_unused_layer(project):
    assert project.refuse("kind: overlay\nname: o\nallow: [unknown-parsre]") == (
        'error: unknown rule "unknown-parsre" [bad-allow]\n'
        "  specs/a.yaml:3:9   allow: [unknown-parsre]\n"
        "                             ^^^^^^^^^^^^^^\n"
        '  did you mean "unknown-parser"?\n'
    )


def test_upgrade_goes_by_allow(project):
    launch = {"vllm": "0.20.0", "serve": {"model": "m", "sede": 1}}
    project.write("specs/a.yaml", spec(**launch))
    assert "[unknown-flag]" in project.run("upgrade", "--to", "0.25.0").out
    project.write("specs/a.yaml", spec(**launch, allow=["unknown-flag"]))
    assert project.run("upgrade", "--to", "0.25.0").code == 0


def test_strict_refuses_a_warning_unless_it_is_allowed(project):
    assert rules(project, WARNED) == ["unknown-parser"]
    with pytest.raises(SpecError) as refusal:
        compile_project(project.root / "specs", strict=True)
    assert [problem.rule for problem in refusal.value.problems] == ["unknown-parser", "strict"]
    assert rules(project, WARNED | {"allow": ["unknown-parser"]}) == []
    assert compile_project(project.root / "specs", strict=True)[1]


def test_the_name_is_in_the_text_and_in_json(project):
    project.write("specs/a.yaml", "{kind: launch, name: a, base: b}")
    result = project.run("generate", "--format", "json")
    assert result.err.startswith('error: unknown base "b" [unknown-name]\n')
    assert result.json["problems"][0]["rule"] == "unknown-name"


@pytest.fixture(scope="module")
def sources(repo):
    paths = (path for path in repo.glob("compiler/**/*.py") if path.name not in ("problems.py", "rules.py"))
    return {str(path.relative_to(repo)): path.read_text() for path in paths}


def test_every_problem_is_made_by_a_rule(sources):
    unnamed = re.compile("Problem").fullmatch
    calls = ((path, node) for path, text in sources.items() for node in ast.walk(ast.parse(text)))
    found = [
        f"{path}:{n.lineno}" for path, n in calls if isinstance(n, ast.Call) and unnamed(ast.unparse(n.func))
    ]
    assert found == [], "write Rule.NAME.error(...) or Rule.NAME.problem(...)"


def test_every_rule_is_used(sources):
    used = {name for text in sources.values() for name in re.findall(r"Rule\.([A-Z_]+)", text)}
    assert [rule.name for rule in Rule if rule.name not in used] == [], "nothing reports these"


def test_the_page_comes_from_the_table(repo):
    assert (repo / "docs/reference/rules.md").read_text() == rule_page(), "run: make docs"


def test_no_released_name_changes(repo):
    assert set((repo / "tests/stored/rules.txt").read_text().split()) <= RULES.keys()
