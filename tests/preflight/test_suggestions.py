"""The search for a change with which a launch passes: what it offers, and how many dry starts it takes."""

import pytest

import model_shapes as shapes
from launchspec.catalog.gpus import find_cards
from launchspec.preflight.dry.notes import Finding
from launchspec.preflight.dry_input import DryRunInput
from launchspec.preflight.outcome import Outcome
from launchspec.preflight.suggestions import find_changes
from model_shapes import add_launch, by_name, line_of, problems_of
from scripted_starts import failure

GIB = 2**30
OK = Outcome("ok")
MANY = {f"flag-{number}": 1 for number in range(16)}


def search(flags, ending, named=()):
    """Search on an H100 where `ending` decides each start. Return the changes, and the starts that ran."""
    start = DryRunInput("0.25.0", find_cards("H100")[0], 8, "model", {}, {}, {}).changed(flags)
    starts = []

    def run(start):
        starts.append(start)
        outcome = ending(start)
        return OK if start.stops_at_pool and outcome.ended_after_pool else outcome

    changes = find_changes(start, ending(start), named, run)
    for change in changes:
        assert start.changed(change.settings) in starts  # and so not only as a start that stops at the pool
    return changes, starts


def refused(reason, stage="profile", **figures):
    return Outcome("refused", reason, stage=stage, **figures)


@pytest.mark.parametrize("culprit", ["flag-0", "flag-11", "VLLM_OURS"])
@pytest.mark.parametrize("stage", ["profile", "request"])
def test_a_setting_that_the_message_does_not_name_is_found_by_bisection(culprit, stage):
    def ending(start):
        return refused("a kernel failed", stage) if culprit in {**start.flags, **start.env} else OK

    (change,), starts = search(MANY | {"VLLM_OURS": "1"}, ending)
    assert (change.settings, str(change)) == ({culprit: None}, f"without {culprit}")
    assert len(starts) <= 7
    assert {start.stops_at_pool for start in starts[:-1]} == {stage == "profile"}


def test_one_start_shows_that_no_setting_is_to_blame():
    changes, starts = search(MANY, lambda _: refused("a tensor is missing", "checkpoint"))
    assert (changes, len(starts)) == ([], 1)


def test_a_change_that_fails_a_later_step_is_not_offered():
    def ending(start):
        return refused("a kernel failed") if "flag-3" in start.flags else refused("a chat: no", "request")

    assert search(MANY, ending)[0] == []


def test_a_change_that_leaves_an_error_is_not_offered():
    unwritten = OK._replace(findings=(Finding("adapter-rank", "too high", "", "", False),))
    assert search({"ours": 1}, lambda start: refused("no") if "ours" in start.flags else unwritten)[0] == []


def test_a_change_that_leaves_little_memory_says_so():
    (change,), _ = search({"ours": 1}, lambda start: refused("no") if start.flags else Outcome("tight"))
    assert str(change) == "without ours, though memory is then tight"


def test_it_never_leaves_out_what_makes_the_launch_this_one():
    flags = {"chat-template": "t", "hf-overrides": "{}", "lora-modules": "a=b", "tool-call-parser": "p"}
    assert search(flags, lambda _: refused("no"), list(flags)) == ([], [])


@pytest.mark.parametrize(
    ("advice", "offered"),
    [
        ("for example: --dtype=half.", "with dtype: half"),
        ("Please set `--kv-cache-dtype` to `auto`", "with kv-cache-dtype: auto"),
        ("use --block_size 64", "with block-size: 64"),
        ("pass `--no-enable-prefix-caching`", "with enable-prefix-caching: false"),
        ("VLLM_DISABLED_KERNELS=Some selects another", "with VLLM_DISABLED_KERNELS: Some"),
        ("pass --trust-remote-code, --worker-cls os or VLLM_ALLOW_LONG_MAX_MODEL_LEN=1", None),
    ],
)
def test_it_follows_advice_that_runs_no_code_and_hides_no_fault(advice, offered):
    changes, _ = search({}, lambda start: OK if start.flags or start.env else refused(advice))
    assert list(map(str, changes)) == ([offered] if offered else [])


@pytest.mark.parametrize(
    ("kernel", "attention", "offered"),
    [
        ("unified_attention", "TRITON_ATTN", {"attention-backend": "FLASH_ATTN"}),
        ("trtllm_batch_decode", "FLASHINFER_MLA", {"attention-backend": "TRITON_MLA"}),
        ("fused_moe_kernel", "FLASH_ATTN", {"moe-backend": "marlin"}),
    ],
)
def test_a_kernel_that_fails_gets_another_backend(kernel, attention, offered):
    backends = {"attention": [attention], "moe": ["TRITON"], "quantization": ["fp8"], "linear": []}
    failed = refused(f"{kernel}: out of shared memory", "request", backends=backends, activations=GIB)
    changes, starts = search({}, lambda start: OK if start.flags else failed)
    assert ([change.settings for change in changes], len(starts)) == ([offered], 1)


@pytest.mark.parametrize(
    ("flag", "present", "fits", "offered"),
    [
        ("gpu-memory-utilization", 0.99, 0.95, 0.94),
        ("kv-cache-memory-bytes", 20 * GIB, 17 * GIB, 16.1875 * GIB),
    ],
)
def test_a_pool_that_leaves_no_room_is_made_smaller(flag, present, fits, offered):
    def ending(start):
        reason = "not enough GPU memory: the weights, the KV pool and a full batch take 80.0 GiB"
        failed = refused(f"{reason}, and there is room for 78.2 GiB", "request", limits={flag: present})
        return OK if float(start.serve.text(flag)) <= fits else failed

    (change,), starts = search({flag: present}, ending)
    assert (change.settings, len(starts)) == ({flag: offered}, 2)


def test_a_limit_that_passes_its_probe_must_also_answer_requests():
    def ending(start):
        size = start.serve.number("max-num-seqs")
        too_many = refused("max_num_seqs exceeds the cache's blocks", "pool", limits={"max-num-seqs": 512})
        return too_many if size > 128 else refused("a full batch: no", "request") if size > 64 else OK

    (change,), _ = search({"max-num-seqs": 512}, ending)
    assert change.settings == {"max-num-seqs": 64}


def test_a_search_has_an_end():
    def ending(start):
        return refused(f"moe attention gemm, use --dtype=half: {start.arguments}", backends=backends)

    backends = {"attention": ["FLASHINFER"], "moe": ["CUTLASS"], "linear": ["Cutlass"]}
    changes, starts = search(MANY | {"tensor-parallel-size": 8}, ending, ["flag-1", "flag-2"])
    assert (changes, len(starts)) == ([], 12)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_real_refusals_of_each_kind_get_a_change(project):
    dense, short = shapes.qwen3_8b(2), {"max-model-len": 2048, "max-num-seqs": 8}
    experts = {"data-parallel-size": 2, "enable-expert-parallel": True}
    add_launch(project, "dbo", shapes.qwen3_30b(1), short | experts | {"enable-dbo": True})
    add_launch(project, "turboquant", shapes.qwen35_27b(4), short | {"kv-cache-dtype": "turboquant_k8v4"})
    add_launch(project, "pool", dense, short | {"kv-cache-memory-bytes": 77 * GIB})
    rows = by_name(project.run("preflight", "--format", "json"))
    assert {row["verdict"] for row in rows.values()} == {"refused"}
    assert "Microbatching" in rows["dbo"]["reason"]
    assert rows["dbo"]["changes"] == [{"enable-dbo": None}]
    assert "TurboQuant" in rows["turboquant"]["reason"]
    assert rows["turboquant"]["changes"] == [{"kv-cache-dtype": None}]
    assert 70 * GIB < rows["pool"]["changes"][0]["kv-cache-memory-bytes"] < 76 * GIB


@pytest.mark.parametrize(("stage", "length"), [("model", "(short)"), ("request", "(whole)")])
def test_the_control_start_goes_only_as_far_as_the_refusal(project, rig, stage, length):
    rig.run(ending=failure("no", stage=stage))
    assert rig.starts == ["example/model (whole)", f"control {length}"]


def test_a_setting_to_leave_out_is_shown_at_its_line(project, rig):
    add_launch(project, "a", shapes.qwen3_8b(2), {"seed": 1, "enforce-eager": True})
    rig.script(**{f"example/model {seed}--enforce-eager": failure("no") for seed in ("", "--seed 1 ")})
    result = project.run("preflight", "--format", "json")
    (problem,) = problems_of(result, "a")
    assert by_name(result)["a"]["changes"] == [{"enforce-eager": None}]
    assert problem["hint"] == "it passed preflight without enforce-eager"
    assert line_of(project, problem) == "enforce-eager: true"
