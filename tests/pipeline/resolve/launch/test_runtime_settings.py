import shutil

import pytest

import shells

TABLES = """
kind: kernels
name: k
defaults: {num_warps: 4, num_stages: 3, num_ctas: 1}
devices:
  cuda:sm90:
    models:
      m:
        kernels:
          l2norm_fwd_kernel:
            - {key: [128, 1], dtypes: [bf16, bf16, f32], kwargs: {BT: 16}}
---
{kind: warmup, name: w, groups: {g: {kernel: "mod:kernel", cases: [{N: 1}]}}}
---
{kind: warmup, name: v, groups: {g: {kernel: "mod:kernel", cases: [{N: 2}]}}}
---
kind: launch
name: a
"""


def start(project, body, **options):
    project.generate(TABLES + body)
    return shells.source(project.root / "generated/launch/a.env", ["SERVE_ARGS"], **options)


@pytest.mark.parametrize("choice", ["k", "{set: k}", "{model: m}", "{}"])
def test_a_kernel_set_gives_flas_two_variables(project, choice):
    folder = project.root / "generated/fla/cuda-sm90/m"
    assert start(project, f"kernels: {choice}") == (
        0,
        {},
        {"FLA_CONFIG_DIR": str(folder), "FLA_CACHE_MODE": "full"},
        "",
    )
    assert (folder / "l2norm_fwd_kernel.json").is_file()


@pytest.mark.services
def test_vllm_is_made_to_import_the_runtime(project):
    result = start(
        project, "kernels: k\nwarmup: [w, v]\nserve: {model: m}", shell="dash", env={"LAUNCHSPEC_ROOT": "/r"}
    )
    assert result.variables["SERVE_ARGS"] == "m --worker-extension-cls launchspec_runtime.worker.Extension"
    assert result.exported["LAUNCHSPEC_PINS"] == "/r/fla/cuda-sm90/m"
    assert result.exported["LAUNCHSPEC_WARMUP"] == "/r/warmup/w.json:/r/warmup/v.json"


def test_a_launchs_own_extension_is_kept(project):
    result = start(project, "warmup: [w]\nserve: {worker-extension-cls: my.Extension}")
    assert result.variables["SERVE_ARGS"].endswith(
        "my.Extension --worker-cls launchspec_runtime.worker.Worker"
    )


def test_warmup_without_serve_arguments_warns_of_a_missing_runtime(project):
    project.write("bin/python3", "#!/bin/sh\nexit 1\n").chmod(0o755)
    assert (
        "no launchspec runtime" in start(project, "warmup: [w]", before=f"PATH={project.root}/bin:$PATH").err
    )


@pytest.mark.services
def test_other_shells_must_be_given_the_root(project):
    result = start(project, "kernels: k", shell="dash")
    assert (result.status, result.exported) == (1, {})
    assert "set LAUNCHSPEC_ROOT" in result.err


def test_the_root_follows_the_file(project):
    project.generate(TABLES + "kernels: k")
    moved = shutil.copytree(project.root / "generated", project.root / "else where")
    link = project.root / "link.env"
    link.symlink_to(moved / "launch/a.env")
    result = shells.source(link, before=f"set -u; . {project.root}/generated/launch/a.env")
    assert result.exported["FLA_CONFIG_DIR"] == f"{moved}/fla/cuda-sm90/m"


def test_a_file_copied_away_from_its_tables_is_refused(project):
    project.generate(TABLES + "kernels: k")
    result = shells.source(shutil.copy(project.root / "generated/launch/a.env", project.root))
    assert result.status == 1
    assert "has no fla/cuda-sm90/m" in result.err


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("kernels: kk", 'unknown kernels "kk"'),
        ("kernels: {set: k, model: other}", '"other"'),
        ("warmup: [ww]", 'unknown warmup "ww"'),
        ("kernels: k\nenv: {FLA_CONFIG_DIR: /x}", "launchspec sets it"),
        ("warmup: [w]\nserve: {worker-cls: a.B, worker-extension-cls: c.D}", "uses both"),
    ],
)
def test_faults(project, body, message):
    error = project.refuse(TABLES + body)
    assert message in error
    assert error.count("error:") == 1
