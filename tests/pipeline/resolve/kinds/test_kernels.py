import json

import pytest

from kernel_samples import spec
from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.source import Folder
from launchspec.pipeline.compile import resolve_project
from launchspec.pipeline.resolve.kinds.kernels import select

SHARING = """
    kind: kernels
    name: fleet
    defaults: {kwargs: {}, num_stages: 3, num_ctas: 1}
    devices:
      cuda:sm90:
        triton: 3.10
        shared:
          - models: [small, large]
            kernels:
              app.scan:
                - {key: [1], dtypes: [f32], num_warps: 1}
                - {key: [2], dtypes: [f32], num_warps: 2}
        models:
          small: {repo: org/small}
          large:
            triton: 3.6.0
            kernels:
              app.scan:
                - {key: [3], dtypes: [f32], num_warps: 4, num_stages: 1}
                - {key: [1], dtypes: [f32], num_warps: 8}
      rocm:gfx942:
        models:
          small: {kernels: {app.scan: [{num_warps: 16}]}}
    """
AT = Position(SourceFile("launch.yaml", ""))


def warps(project, folder):
    data = json.loads(project.read(f"generated/fla/{folder}/app.scan.json"))
    entries = data.get("autotune_entries", {}).values()
    by_key = {entry["autotune_key"][0]: entry["config"]["num_warps"] for entry in entries}
    return by_key, data.get("default_config", {}).get("num_warps")


def test_models_get_shared_entries_and_their_own_win(project):
    project.generate(SHARING)
    assert warps(project, "cuda-sm90/small") == ({1: 1, 2: 2}, 1)
    assert warps(project, "cuda-sm90/large") == ({1: 8, 2: 2, 3: 4}, 8)
    assert warps(project, "rocm-gfx942/small") == ({}, 16)


def test_each_folder_says_where_it_was_recorded(project):
    project.generate(SHARING)
    small, large = (project.read(f"generated/fla/cuda-sm90/{name}/.recorded") for name in ("small", "large"))
    assert json.loads(small.splitlines()[1]) == {"format": 1, "device": "cuda:sm90", "triton": "3.10"}
    assert json.loads(large.splitlines()[1])["triton"] == "3.6.0"


def test_exact_bytes_keep_true_one_and_one_point_zero_apart(project):
    project.generate(spec("app.scan: [{key: [true, 1, 1.0], dtypes: [bf16], kwargs: {B: 1.0, A: true}}]"))
    config = '{"kwargs": {"A": true, "B": 1.0}, "num_ctas": 1, "num_stages": 3, "num_warps": 4}'
    assert project.read("generated/fla/cuda-sm90/model/app.scan.json") == (
        '{"autotune_entries": {"aa234c56a79c709ff90c8c5233144ab4": {'
        '"autotune_key": [true, 1, 1.0, "torch.bfloat16"], '
        f'"config": {config}}}}}, "default_config": {config}, "kernel_name": "app.scan"}}'
    )


def test_a_kernel_can_do_without_a_default(project):
    project.generate(spec("app.scan: [{key: [1]}]", top="        without-default: [app.scan]\n"))
    assert warps(project, "cuda-sm90/model") == ({1: 4}, None)


def test_what_is_no_longer_listed_goes_away(project):
    project.generate(SHARING)
    project.generate(spec("app.other: [{key: [1]}]"))
    left = {
        str(p.relative_to(project.root / "generated/fla"))
        for p in (project.root / "generated/fla").glob("*/*/*")
    }
    assert left == {f"cuda-sm90/model/{name}" for name in ("app.other.json", ".recorded", ".launchspec")}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SHARING.replace("[small, large]", "[small, lagre]"), ['unknown model "lagre"', 'mean "large"']),
        (SHARING.replace("key: [2]", "key: [1]"), ["two entries for one key", "a.yaml:11:", "a.yaml:12:"]),
        (SHARING.replace("cuda:sm90", "cuda:h100"), ["not a device class", "a.yaml:5:3"]),
        (SHARING.replace("large", "Small"), ["differ only in case"]),
        (SHARING.replace("large", "../../x"), ["cannot be a model name"]),
        (SHARING.replace("dtypes: [f32], num_warps: 8", "dtypes: [fp32], num_warps: 8"), ['mean "f32"']),
        (SHARING.replace("num_warps: 8", "num_warp: 8"), ['mean "num_warps"']),
        (SHARING.replace("[small, large]", "[large]"), ['"small" has no kernel choices']),
        (
            SHARING + "---" + SHARING.replace("fleet", "other"),
            ["both would be written to fla/cuda-sm90/small"],
        ),
        (spec("../scan: [{key: [1]}]"), ["cannot be a kernel's name"]),
        (spec("app.scan: [{key: [1]}]", top="        without-default: [app.scam]\n"), ['mean "app.scan"']),
    ],
)
def test_mistakes_are_named(project, text, words):
    errors = project.refuse(text)
    assert [word for word in words if word not in errors] == [], errors


@pytest.fixture
def sets(project):
    project.write("specs/a.yaml", SHARING)
    return resolve_project(Folder(project.root / "specs")).kernels


@pytest.mark.parametrize(
    ("wanted", "folder"),
    [
        ((None, "large", None), "fla/cuda-sm90/large"),
        ((None, "org/small", None), "fla/cuda-sm90/small"),
        (("fleet", None, "rocm:gfx942"), "fla/rocm-gfx942/small"),
        ((None, "small", "cuda-sm90"), "fla/cuda-sm90/small"),
    ],
)
def test_a_launch_may_leave_out_what_is_unambiguous(sets, wanted, folder):
    assert select(sets, *wanted, AT).folder == folder


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (("flet", None, None), 'did you mean "fleet"'),
        ((None, None, None), "needs a model.*\n.*\n.*large, small"),
        ((None, "small", None), "needs a device"),
        ((None, "large", "rocm:gfx942"), "recorded on cuda:sm90"),
        ((None, "larg", None), 'did you mean "large"'),
    ],
)
def test_a_launch_that_fits_none_or_several_is_refused(sets, wanted, message):
    with pytest.raises(SpecError, match=message):
        select(sets, *wanted, AT)
