"""The committed examples, through their real readers. They are read, never started."""

import pytest

import kube_cluster
import launch_consumers as start
import vllm_parser

GIVEN = {"HEAD_ADDRESS": "head", "VLLM_API_KEY": "key"}
READERS = {
    "sh": lambda file: start.script(file, GIVEN).argv[2:],
    "serve.yaml": lambda file: ["--config", file],
    "compose.yaml": lambda file: start.compose(file, GIVEN).details["Cmd"],
    "compose.env": lambda file: start.compose_env(file, GIVEN).argv[2:],
    "kubernetes.yaml": lambda file: start.pod(kube_cluster.apply(file), GIVEN).argv[2:],
    "service": lambda file: start.unit(file, GIVEN).argv[2:],
}


@pytest.mark.services
@pytest.mark.parametrize(
    ("stem", "suffixes", "some"),
    [
        ("qwen3-8b-32k", ["sh", "serve.yaml", "compose.yaml"], {"max_model_len": 32768, "max_num_seqs": 64}),
        ("qwen3-8b-128k", ["sh", "compose.yaml"], {"max_model_len": 131072, "max_num_seqs": 16}),
        ("qwen3-next-80b", ["kubernetes.yaml", "compose.env"], {"enable_prefix_caching": False}),
        ("deepseek-v3.2.head", ["compose.yaml", "service"], {"nnodes": 2, "enable_auto_tool_choice": True}),
        ("deepseek-v3.2.worker", ["compose.yaml", "service"], {"node_rank": 1, "headless": True}),
    ],
)
def test_vllm_reads_each_example_alike_from_all_its_files(repo, stem, suffixes, some):
    first, *others = (
        vllm_parser.parse(READERS[suffix](repo / f"generated/launch/{stem}.{suffix}")) for suffix in suffixes
    )
    assert first.items() >= some.items()
    assert all(other == first for other in others)
