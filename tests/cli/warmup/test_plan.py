import collections
import subprocess
import sys

import pytest


@pytest.fixture
def plan(project, repo):
    return lambda *words: project.run("warmup", "plan", "--specs", repo / "specs", *words)


def sizes(result):
    return list(collections.Counter(case["adapter"] for case in result.json).values())


@pytest.mark.parametrize(
    ("backend", "expected"),
    [
        ("FLASHMLA_SPARSE_DSV4", [12, 16, 54]),
        ("FLASHINFER_MLA_SPARSE_DSV4", [12, 16, 54]),
        ("ROCM_FLASHMLA_SPARSE_DSV4", [12, 16, 54]),
        ("DEEPSEEK_SPARSE_SWA", [12, 16, 54]),
        ("FLASHMLA_SPARSE", [12, 8]),
        ("FLASHINFER_MLA_SPARSE", [12, 8]),
        ("FLASHINFER_MLA_SPARSE_SM120", [12, 8]),
        ("DEEPSEEK_V32_INDEXER", [8]),
        ("FLASH_ATTN", []),
    ],
)
def test_each_backend_gets_its_cases(plan, backend, expected):
    result = plan("--backend", backend, "--format", "json")
    assert (result.code, sizes(result)) == (0, expected)


def test_the_first_rule_wins_whatever_the_order_of_the_backends(plan):
    result = plan("--backend", "DEEPSEEK_V32_INDEXER", "--backend", "FLASHMLA_SPARSE", "--format", "json")
    assert sizes(result) == [12, 8]


def test_text_states_shared_parameters_once(plan):
    lines = plan("--backend", "DEEPSEEK_V32_INDEXER").out.splitlines()
    assert lines[:3] == [
        "sparse-mla: chunks (sparse_mla.chunk_metadata), 8 cases",
        "  all: ratio=1 tokens=8",
        "  offset=none skip_first=0 skip_last=0",
    ]
    assert lines[-1] == "8 cases"


def test_a_misspelt_backend_or_table_gets_a_hint(plan):
    assert 'did you mean "FLASHMLA_SPARSE"' in plan("--backend", "flashmla_sparse").err
    result = plan("sparse_mla")
    assert (result.code, 'did you mean "sparse-mla"' in result.err) == (2, True)


def test_a_table_without_rules_is_listed_by_name_and_not_for_a_backend(project):
    project.write("specs/a.yaml", "{kind: warmup, name: t, groups: {g: {kernel: 'a:b', axes: {n: [1, 2]}}}}")
    asked = ["warmup", "plan", "--format", "json"]
    assert project.run(*asked, "--backend", "ANY").json == []
    assert project.run(*asked, "t", "--backend", "ANY").json == project.run(*asked).json
    assert project.run(*asked).json[1] == {
        "table": "t", "group": "g", "kernel": "a:b", "parameters": {"n": 2}, "guessed": False
    }  # fmt: skip


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("sparse_mla.prefill_metadata", "prefill", 'there is no adapter "prefill"'),
        ("kind: warmup", "kind: Warmup", 'did you mean "warmup"'),
        ("decodes:", "decode:", 'no parameter "decode", needs "decodes"'),
        ("[sequence, width]", "[sequence, wide]", "m is 'wide', and must be one of sequence, width"),
        ("[1, 2, 4, 8]", "[1, two]", "prefills is 'two', and must be a whole number"),
    ],
)
@pytest.mark.parametrize("command", ["warmup plan", "generate"])
def test_cases_are_checked_against_their_adapter(project, repo, command, old, new, said):
    project.write("specs/a.yaml", (repo / "specs/warmup/sparse-mla.yaml").read_text().replace(old, new))
    result = project.run(*command.split())
    assert result.code == 2
    assert said in result.err
    assert "specs/a.yaml:" in result.err


def test_plan_imports_no_gpu_library(repo):
    script = (
        "import sys; from launchspec.cli.main import main\n"
        "assert main(['warmup', 'plan', '--backend', 'FLASHMLA_SPARSE']) == 0\n"
        "sys.exit(bool({'torch', 'triton', 'vllm'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=repo, capture_output=True).returncode == 0
