"""`launchspec record` against a stand-in server that runs real Triton."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile

import pytest

import stand_in_vllm
from launchspec.record.server import serving

pytestmark = pytest.mark.torch

pytest.importorskip("triton")

LAUNCH = """
    # My launch.
    kind: launch
    name: m
    cache: {path: {$expand: "${KEPT:-/var/cache/vllm}"}}
    env: {VLLM_API_KEY: secret}
    serve: {model: org/m, host: 127.0.0.1, port: 8000, max-model-len: 80}  # short
    targets: [script]
    allow: [literal-secret, floating-reference]
"""


@pytest.fixture
def record(project, monkeypatch, tmp_path_factory):
    variables, command = stand_in_vllm.install(project)
    monkeypatch.setenv("PYTHONPATH", variables["PYTHONPATH"])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("scratch")))

    def run(*words, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return project.run("record", *words, "--command", shlex.join(command))

    project.write("bin/vllm", f'#!/bin/sh\nexec {shlex.join(command[:-1])} "$@"\n').chmod(0o755)
    return run


def specs(project):
    return {path: path.read_bytes() for path in (project.root / "specs").rglob("*.yaml")}


def test_it_writes_names_and_checks_a_recording_and_a_bundle_starts_from_its_cache(project, record):
    project.generate(LAUNCH)
    done = record("m", "--start-cache")
    assert done.code == 0, done.err
    assert "under other traffic: 0 timings, 0 late compiles, and equal greedy outputs" in done.out
    assert "healthy after" in done.err
    assert "structured output is not recorded" in done.err
    assert not os.listdir(tempfile.gettempdir())
    text = project.read("specs/a.yaml")
    assert text.startswith("# My launch.\n")
    assert "max-model-len: 80}  # short" in text
    shown = project.run("show", "m", "--format", "json").json
    assert shown["cache"] == {"path": "${KEPT:-/var/cache/vllm}", "start": "m"}

    assert project.run("generate").code == 0
    table = json.loads(project.read("generated/warmup/m.json"))
    assert [group["name"] for group in table["groups"]] == ["counted", "fill", "tunable"]
    assert table["groups"][2]["shared"]["BLOCK"] == 16  # and not the candidate that was only timed
    assert table["recorded"]["engine-env"] == {"VLLM_MODE": "1"}
    assert table["recorded"]["moe"] == {"E=8,N=128": "default"}
    assert "vllm.v1.worker.slow" in table["recorded"]["engine-imports"]

    assert project.run("bundle", "-o", "b.tar.gz", "--allow-dirty", "--version", "1").code == 0
    shutil.rmtree(project.root / "generated")
    subprocess.run(["tar", "-xzf", "b.tar.gz"], cwd=project.root, check=True)
    assert "cache/m.zip" in project.read("all-1/SHA256SUMS")
    env = os.environ | {"PATH": f"{project.root}/bin:{os.defpath}", "KEPT": str(project.root / "kept")}
    log = project.root / "log"
    with serving([str(project.root / "all-1/launch/m.sh")], env | {"TUNED": "1"}, log, 120, print):
        pass
    for sign in "engine: early True", "m.zip is in use", ": 0 compiled, 5 cached", "MoE config default, and":
        assert sign in log.read_text()
    assert str(project.root / "kept") in project.read(
        "kept/vllm/torch_compile_cache/key/vllm_compile_cache.py"
    )

    project.write("all-1/cache/m.zip", b"damaged")
    with serving(
        [str(project.root / "all-1/launch/m.sh")], env | {"KEPT": f"{project.root}/new"}, log, 120, print
    ):
        pass
    assert log.read_text().count("is skipped, since it is damaged") == 1


@pytest.mark.parametrize("variable", ["FAILS_WITH", "FAILS_PINNED_WITH"])
def test_a_failed_start_shows_vllms_reason_and_leaves_the_specs(project, record, variable):
    project.generate(LAUNCH)
    before = specs(project)
    done = record("m", "--start-cache", **{variable: "No available memory for the cache blocks"})
    assert done.code == 2
    assert "vLLM did not start: ValueError: No available memory for the cache blocks" in done.err
    assert os.path.exists(done.err.partition("the whole log is in ")[2].split()[0])
    assert specs(project) == before
    assert not (project.root / "generated/cache").exists()
    assert ("this run's results are kept in" in done.err) == (variable == "FAILS_PINNED_WITH")


@pytest.mark.parametrize(
    ("holds_at", "hint"),
    [("0.86", "set gpu-memory-utilization: 0.85, which held"), ("0.5", "a smaller KV cache did not help")],
)
def test_running_out_of_memory_is_a_finding_and_the_recording_is_finished(project, record, holds_at, hint):
    project.generate(LAUNCH)
    done = record("m", "--start-cache", HOLDS_AT=holds_at)
    assert done.code == 0, done.err
    said = " ".join(done.err.split())
    assert "out of memory at 7 requests at once, so the recording used a lighter load: CUDA out of" in said
    assert hint in said
    # Its kernel is launched only by traffic that comes after the failure.
    assert "counted" in project.read("specs/warmup/m.yaml")
    assert "gpu-memory-utilization" not in project.read("specs/a.yaml")
    assert (project.root / "generated/cache/m.zip").exists()


def test_the_finding_names_the_lightest_load_that_ran_out_of_memory(project, record):
    project.generate(LAUNCH)
    done = record("m", HOLDS_AT="0.88", TOP_K_FAILS_FROM="4")
    said = " ".join((done.out + done.err).split())
    assert "ran out of memory at 7 requests at once" in said
    assert "runs out of memory at 4 requests at once, so the recording used a lighter load" in said


@pytest.mark.parametrize(("captures", "skips"), [("always", True), ("only after a pass", False)])
def test_eager_passes_are_skipped_only_if_the_check_starts_without_them(project, record, captures, skips):
    project.generate(LAUNCH)
    done = record("m", CAPTURES=captures)
    assert done.code == 0, done.err
    assert ("fewer-passes" in project.read("specs/warmup/m.yaml")) == ("FEWER_PASSES" in done.err) == skips


@pytest.mark.parametrize(("checks", "status"), [("1", 1), ("2", 0)])
def test_what_a_check_finds_is_added_and_checked_again(project, record, checks, status):
    project.generate(LAUNCH)
    done = record("m", "--checks", checks, "--format", "json", RARE="1", DRIFTS="1")
    assert "late: warmup_kernels:fill: BLOCK is 256, not 64" in done.err
    assert (done.code, done.json["ok"], done.json["outputs_equal"]) == (status, not status, False)
    assert "256" in project.read("specs/warmup/m.yaml")


def test_a_function_that_torch_compiles_under_traffic_is_warmed_or_else_named(project, record):
    pytest.importorskip("torch")
    project.generate(LAUNCH)
    done = record("m", USES_TORCH="1")
    assert done.code == 0, done.err
    assert "torch-compiled: [batched_count_greater_than]" in project.read("specs/warmup/m.yaml")
    assert done.err.count("warmup does not reach") == done.err.count("warmup does not reach penalize,") == 1


def test_one_launch_of_a_matrix_is_recorded_alone_and_again_without_change(project, record):
    matrix = """
        kind: warmup
        name: own
        groups: {g: {kernel: "warmup_kernels:fill", axes: {out: fp32*, size: 1, BLOCK: 8}}}
        ---
        kind: launch
        name: m-{{ length }}
        warmup: [own]
        serve: {model: org/m}
        matrix:
          length: {40: {serve: {max-model-len: 40}}, 80: {}, 90: {}}
    """
    project.generate(matrix)
    project.write(
        "specs/a.yaml", b"\xef\xbb\xbf" + project.read("specs/a.yaml").replace("\n", "\r\n").encode()
    )
    assert record("m-40").code == 0
    assert record("m-80", NOTHING_TO_TUNE="1").code == 0
    before = specs(project)
    assert record("m-40").code == 0
    assert specs(project)[project.root / "specs/a.yaml"] == before[project.root / "specs/a.yaml"]
    text = project.read("specs/a.yaml")
    assert (text[0], text.count("\n")) == ("\ufeff", text.count("\r\n"))
    assert project.run("generate").code == 0
    files = {n: project.read(f"generated/launch/m-{n}.env") for n in (40, 80, 90)}
    assert [(f"warmup/m-{n}.json" in one, "LAUNCHSPEC_PINS" in one) for n, one in files.items()] == [
        (True, True),
        (True, False),
        (False, False),
    ]
    assert all("warmup/own.json" in one for one in files.values())


@pytest.mark.parametrize(
    ("launch", "words", "said"),
    [
        ("serve: {model: m}", ["n"], 'unknown launch "n"'),
        ("serve: {model: m}", ["m", "--start-cache"], "add cache: /var/cache/vllm"),
        ("env: {A: b}", ["m"], "has no arguments for vLLM"),
        ("serve: {model: m}, nodes: {a: {}, b: {}}", ["m"], "has several nodes"),
        ("serve: {model: {$expand: '${UNSET_MODEL}'}}", ["m"], "add --set UNSET_MODEL=VALUE"),
        ("serve: {model: m}", ["m", "--set", "A=1"], 'switch or variable "A"'),
    ],
)
def test_what_cannot_be_recorded_is_refused_before_any_start(project, record, launch, words, said):
    project.generate(f"{{kind: launch, name: m, {launch}}}")
    done = record(*words)
    assert (done.code, said in done.err, "starting it" in done.err) == (2, True, False)


def test_a_machine_without_vllm_is_told_where_to_record(project):
    project.generate(LAUNCH)
    done = project.run("record", "m", "--command", "no-such-vllm serve")
    assert (done.code, "record where vLLM is installed" in done.err) == (2, True)
