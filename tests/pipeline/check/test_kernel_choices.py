import importlib.metadata
import json
import subprocess
import sys

import pytest

from kernel_samples import spec
from launchspec.catalog.fla_kernels import catalog

L2NORM = "l2norm_fwd_kernel: [{key: [128, 1], dtypes: [bf16, bf16, f32], %s}]"
STATE = (
    "chunk_gated_delta_rule_fwd_kernel_h_blockdim64:"
    " [{key: [16, 16, 128, %d, 64, true, false, false], dtypes: [bf16], kwargs: {BV: 64}}]"
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (spec(L2NORM % "kwargs: {BT: 8}").replace(", num_ctas: 1", ""), "has no num_ctas"),
        (spec(L2NORM % "kwargs: {BT: 8}, num_warps: 3"), "only a power of two"),
        (spec(L2NORM % "kwargs: {BT: 8, num_warps: 2}"), "num_warps among its kwargs"),
        (spec(L2NORM % "kwargs: {BT: 8}, num_ctas: 2", device="cuda:sm80"), "no block clusters"),
        (spec(L2NORM % "kwargs: {BT: 8}, maxnreg: 128", device="rocm:gfx942"), "sets maxnreg"),
        (spec(L2NORM % "kwargs: {}"), "l2norm_fwd_kernel needs BT in kwargs"),
        (spec(L2NORM % "kwargs: {BT: 8, BK: 64}"), "does not take BK"),
        (spec(L2NORM % "kwargs: {BT: 8, waves_per_eu: 2}"), "does not take waves_per_eu"),
        (spec(L2NORM % "kwargs: {BT: 24}"), "cannot compile with BT 24"),
        (spec(L2NORM % 'kwargs: {BT: "8"}'), 'cannot compile with BT "8"'),
        (spec("l2norm_fwd_kernal: [{kwargs: {BT: 8}}]"), 'did you mean "l2norm_fwd_kernel"'),
        (spec("L2norm_fwd_kernel: [{kwargs: {BT: 8}}]"), 'did you mean "l2norm_fwd_kernel"'),
        (spec("l2norm_fwd_kernel1: [{num_warps: 2}]"), "name it fla.l2norm_fwd_kernel1"),
        (spec("fla.l2norm_fwd_kernel: [{kwargs: {BT: 8}}]"), "drop the prefix"),
        (spec(STATE % 32, fla="0.6.2"), "drops a pin with BV 64 when V is 32"),
    ],
)
def test_what_would_crash_or_be_ignored_is_refused(project, text, message):
    errors = project.refuse(text)
    assert message in errors
    assert "specs/a.yaml:10:" in errors


@pytest.mark.parametrize(
    "text",
    [
        spec(L2NORM % "kwargs: {BT: 8}, num_ctas: 2"),
        spec(L2NORM % "kwargs: {BT: 8, waves_per_eu: 2}", device="rocm:gfx942"),
        spec(L2NORM % "kwargs: {BT: 8}", fla="0.9.0"),
        spec("fla.l2norm_fwd_kernel1: [{num_warps: 2}]"),
        spec("vllm.l2norm_fwd_kernel: [{kwargs: {ROWS: 3}}]"),
        spec("l2norm_fwd_kernal: [{num_warps: 2}]", top="unchecked: [l2norm_fwd_kernal]\n"),
        spec(STATE % 64, fla="0.6.2"),
    ],
)
def test_what_works_passes_without_a_word(project, text):
    assert project.generate(text).err == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (spec("my_own_scan: [{num_warps: 2}]"), "list it as unchecked"),
        (spec(L2NORM % "kwargs: {ROWS: 8}", fla="0.9.0"), "needs BT"),
        (spec("l2norm_fwd_kernel: [{key: [128], dtypes: [bf16], kwargs: {BT: 8}}]"), "its key is [D, NB]"),
    ],
)
def test_what_cannot_be_known_for_sure_is_a_warning(project, text, message):
    warnings = project.generate(text).err
    assert warnings.startswith("warning:")
    assert message in warnings


@pytest.mark.torch
def test_the_list_of_kernels_is_that_of_the_installed_fla():
    command = [sys.executable, "-m", "launchspec_runtime.pins.survey"]
    surveyed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["kernels"]
    listed = catalog(importlib.metadata.version("fla-core"))
    assert surveyed.keys() == listed.keys()
    for name in "l2norm_fwd_kernel", "l2norm_fwd_kernel1", "chunk_fwd_kernel_o", STATE.partition(":")[0]:
        assert surveyed[name] == listed[name] != []


@pytest.mark.parametrize(
    ("device", "warps", "is_offered"),
    [
        ("cuda:sm103", 4, False),
        ("cuda:sm121", 4, False),
        ("cuda:sm103", 2, True),
        ("cuda:sm90", 4, True),
        ("any", 4, True),
    ],
)
def test_a_choice_that_only_other_gpus_are_offered(project, device, warps, is_offered):
    entry = f"{STATE.partition(':')[0]}: [{{kwargs: {{BV: 32}}, num_warps: {warps}, num_stages: 2}}]"
    warnings = project.generate(spec(entry, device=device)).err
    assert warnings == "" if is_offered else f"does not offer num_warps 4 on {device}" in warnings
