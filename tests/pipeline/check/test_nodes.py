import ast
import importlib.util
from pathlib import Path

import pytest

from launch_samples import expand, spec
from launchspec.catalog.store import load_catalog, releases
from launchspec.pipeline.check.nodes import _FOLDERS, _IN_STEP, _PARALLEL, FRONTEND, PER_NODE

SHARED = {"model": "m", "tp": 2, "master-addr": "head"}
LOCAL, START = "data-parallel-size-local", "data-parallel-start-rank"
REPLICAS = {"model": "m", "dp": 4, LOCAL: 2, "data-parallel-address": "head"}
BALANCED = {"data-parallel-external-lb": True}


def two(x, y, shared=SHARED, **sections):
    return spec(serve=shared, nodes={"x": {"serve": x}, "y": {"serve": y}}, **sections)


def test_a_disagreement_names_both_lines(project):
    error = project.refuse("""
        kind: launch
        name: a
        serve: {model: m, tp: 2, master-addr: head}
        nodes:
          x: {serve: {max-model-len: 8}}
          y: {serve: {max-model-len: 9}}
        """)
    assert 'nodes "x" and "y" disagree on serve.max-model-len' in error
    assert "a.yaml:5:" in error and "a.yaml:6:" in error


def test_a_switchs_default_is_a_shared_setting_too(project):
    switches = {"LEN": {"default": 8, "sets": "serve.max-model-len"}}
    nodes = {"x": {}, "y": {"defaults": {"LEN": 9}}}
    assert "disagree on serve.max-model-len" in project.refuse(
        spec(serve=SHARED, switches=switches, nodes=nodes)
    )


def test_the_head_alone_needs_the_api_servers_flags(project):
    head = {
        "port": 81,
        "tool-call-parser": "hermes",
        "enable-auto-tool-choice": True,
        "served-model-name": "n",
        "api-key": expand("${KEY}"),
    }
    assert project.generate(two(head, {"download-dir": "/d"})).err == ""


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (two({"enforce-eager": True}, {}), "disagree on serve.enforce-eager"),
        (two({"enable-expert-parallel": True}, {}, SHARED | {"dp": 2}), "on serve.enable-expert-parallel"),
        (
            two({}, {"tensor-parallel": 4}, {"model": "m", "master-addr": "h"}),
            "on serve.tensor-parallel-size",
        ),
        (two({}, {"headless": False}, SHARED | BALANCED), "not the first node of its replica"),
        (
            two({}, {}, REPLICAS, switches={"N": {"inherit": True, "sets": f"serve.{LOCAL}"}}),
            "may change at start",
        ),
        (
            two({}, {}, SHARED | {"dp": 4}, switches={"N": {"default": 2, "sets": f"serve.{LOCAL}"}}),
            "may change at start",
        ),
        (
            two({}, {}, REPLICAS, switches={"N": {"type": "flag", "also": {"serve": {LOCAL: 1}}}}),
            "may change",
        ),
        (two({}, {}, REPLICAS | {LOCAL: expand("${N}")}), "may change at start"),
        (two({}, {"headless": False}), "must be headless"),
        (two({}, {}, SHARED | {"tp": 3}), "3 GPUs cannot be spread evenly over 2 nodes"),
        (two({}, {}, SHARED | {"nnodes": 2, "distributed-executor-backend": "ray"}), "nnodes with Ray"),
        (
            two({}, {}, switches={"N": {"default": 2, "sets": "serve.api-server-count"}}),
            'headless node "y" cannot have API servers',
        ),
        (two({LOCAL: 2}, {LOCAL: 2, START: 1}, SHARED | {"dp": 4}), "both have data-parallel rank 1"),
        (two({}, {}, SHARED | {"dp": 2, "data-parallel-rank": 0}), "both have data-parallel rank 0"),
        (two({LOCAL: 2}, {LOCAL: 1}, SHARED | {"dp": 4}), "have 3 replicas"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nodes_that_vllm_would_not_start_are_refused(project, launch, message):
    assert message in project.refuse(launch)


@pytest.mark.parametrize(
    "own",
    [
        {"gpu-memory-utilization": 0.8},
        {"model": "/mnt/m"},
        {"tokenizer": expand("${HOME}/t")},
        {"kv-cache-memory-bytes": "8G", "load-format": "safetensors"},
    ],
    ids=str,
)
def test_nodes_may_differ_in_what_concerns_one_machine(project, own):
    assert project.generate(two({}, own)).err == ""


@pytest.mark.parametrize(
    "launch",
    [
        two({}, {"model": "org/other"}),
        two({"max-num-seqs": 8}, {}, REPLICAS),
        two({"chat-template": "t"}, {}, SHARED | {"dp": 2} | BALANCED),
        two({}, {}, switches={"B": {"type": "flag", "sets": "serve.data-parallel-external-lb"}}),
    ],
    ids=["model", "replicas", "servers", "balancer"],
)
def test_what_vllm_would_start_with_is_a_warning(project, launch):
    assert project.generate(launch).err.startswith("warning: ")


def test_a_switch_may_set_a_local_size_from_which_no_rank_follows(project):
    switches = {"N": {"inherit": True, "sets": f"serve.{LOCAL}"}}
    assert project.generate(two({}, {START: 2, "headless": True}, REPLICAS, switches=switches)).code == 0


def test_no_size_at_all_is_a_warning(project):
    assert "1 GPU cannot be spread" in project.generate(two({}, {}, SHARED | {"tp": None})).err


def test_the_listed_flags_exist():
    known = {flag for release in releases() for flag in load_catalog(release).flags}
    assert (FRONTEND | PER_NODE | _PARALLEL | _IN_STEP | _FOLDERS) - known == set()


@pytest.mark.torch
def test_vllms_frontend_flags_are_listed():
    package = importlib.util.find_spec("vllm") or pytest.skip("vLLM is not installed")
    fields = {
        field.target.id.replace("_", "-")
        for file in Path(package.origin).parent.glob("entrypoints/*/cli_args.py")
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.ClassDef) and node.name.endswith("FrontendArgs")
        for field in node.body
        if isinstance(field, ast.AnnAssign)
    }
    # This one also stops the engine from loading a tokenizer.
    assert fields - FRONTEND - PER_NODE == {"tokens-only"}
