import os
import shutil
import subprocess

import pytest

import launch_consumers as start
from envfile_readers import tool
from launch_samples import expand, generate, refuse, with_tables

SWITCHES = {
    "PAIR": {"default": 3, "choices": [1, 3], "sets": ["env.KV_PAIR", "serve.max-num-seqs"]},
    "EAGER": {"type": "flag", "also": {"serve": {"enforce-eager": True, "hf-overrides": {"b": 2}}}},
}
SERVE = {"model": "m", "hf-overrides": {"a": 1}, "port": 81}


@pytest.fixture(params=["bash", "dash"])
def shell(request):
    return request.param


@pytest.mark.services
@pytest.mark.parametrize(("given", "value"), [({}, "3"), ({"PAIR": "1"}, "1"), ({"PAIR": ""}, None)])
def test_a_switch_unset_set_and_empty(project, shell, given, value):
    file = generate(project, "sh", "script", serve={"model": "m"}, switches=SWITCHES)
    started = start.script(file, {"KV_PAIR": "stale", **given}, shell=shell)
    assert started.env.get("KV_PAIR") == value
    assert started.argv[3:] == (["--max-num-seqs", value] if value else [])
    assert ("(default: 3)" in started.details) == bool(given)


@pytest.mark.services
def test_arguments_keep_their_order_and_the_callers_come_last(project, shell):
    file = generate(project, "sh", "script", serve=SERVE, switches=SWITCHES)
    started = start.script(file, {"EAGER": "1"}, "--port", "8 2", "", shell=shell)
    assert started.argv[2:] == [
        *("m", "--hf-overrides", '{"a":1,"b":2}', "--port", "81", "--max-num-seqs", "3", "--enforce-eager"),
        *("--port", "8 2", ""),
    ]


@pytest.mark.services
def test_a_switch_may_choose_the_model(project, shell):
    switches = {"MODEL": {"default": "m", "sets": "serve.model"}}
    file = generate(project, "sh", "script", serve={"port": 81}, switches=switches)
    assert start.script(file, {"MODEL": "a b"}, shell=shell).argv[2:] == ["a b", "--port", "81"]


@pytest.mark.services
def test_a_bad_switch_starts_nothing(project, shell):
    file = generate(project, "sh", "script", serve=SERVE, switches=SWITCHES)
    with pytest.raises(start.Stopped, match="PAIR=2 is refused: it must be 1 or 3"):
        start.script(file, {"PAIR": "2"}, shell=shell)


def test_it_is_executable_and_becomes_its_command(project):
    command = ["sh", "-c", 'echo "$$ $1"; exit 7', "sh"]
    file = generate(project, "sh", "script", {"command": command}, serve={"model": "m"})
    with subprocess.Popen([file], stdout=subprocess.PIPE, text=True) as process:
        assert (process.stdout.read(), process.wait()) == (f"{process.pid} m\n", 7)


@pytest.mark.services
def test_it_finds_its_tables_and_a_bundles_runtime_wherever_it_is(project, repo, shell):
    file = generate(project, "sh", "script", serve={"model": "m"}, **with_tables(project, repo))
    assert "PYTHONPATH" not in start.script(file, shell=shell).env
    root = shutil.move(project.root / "generated", project.root / "my bundle")
    (root / "runtime/launchspec_runtime").mkdir(parents=True)
    os.symlink(root / "launch/a.sh", project.root / "link")
    started = start.execute([tool(shell), "link"], {"PYTHONPATH": "/own"}, cwd=project.root)
    assert started.env["PYTHONPATH"] == f"{root}/runtime:/own"
    assert started.env["LAUNCHSPEC_PINS"] == f"{root}/fla/cuda-sm90/m"
    assert started.env["LAUNCHSPEC_WARMUP"] == f"{root}/warmup/sparse-mla.json"
    assert started.argv[-2:] == ["--worker-extension-cls", "launchspec_runtime.worker.Extension"]


@pytest.mark.services
def test_a_copy_without_its_tables_does_not_start(project, repo, shell):
    file = generate(project, "sh", "script", serve={"model": "m"}, **with_tables(project, repo))
    with pytest.raises(start.Stopped, match="has no fla/cuda-sm90/m"):
        start.script(shutil.copy(file, project.root / "specs"), shell=shell)


def test_shellcheck_has_no_complaint(project, repo):
    env = {"A": "$x `y` ~", "PATH": expand("/opt/bin:${PATH}"), "T": expand("${T:?}")}
    file = generate(
        project, "sh", "script", env=env, serve=SERVE, switches=SWITCHES, **with_tables(project, repo)
    )
    assert subprocess.run([tool("shellcheck"), file], capture_output=True, text=True).stdout == ""


def test_vars_have_no_launcher_to_read_them(project):
    assert "the script target cannot hold vars" in refuse(project, "script", vars={"A": 1})


def test_setup_runs_first_and_after_goes_on_from_the_command(project):
    options = {
        "shell": "/usr/bin/env bash",
        "setup": ["set -eu", "names=(a b)", "NAME=${names[1]}"],
        "after": "| cat\necho done >&2",
    }
    switches = {"SEQS": {"type": "integer", "sets": "serve.max-num-seqs"}}
    file = generate(project, "sh", "script", options, serve={"model": expand("${NAME}")}, switches=switches)
    started = start.execute([file, "--seed", "1"])
    assert (started.argv, started.details) == (["vllm", "serve", "b", "--seed", "1"], "done\n")
