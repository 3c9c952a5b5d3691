import shlex

import pytest

import launch_consumers as start
import mock_docker
from envfile_readers import tool
from launch_samples import AWKWARD, expand, generate, refuse, spec, with_tables


def env_file(project, env, **more):
    return generate(project, "docker.env", "docker-env", env=env, **more)


@pytest.mark.services
def test_values_get_no_quotes_and_arrive_unchanged(project):
    env = {f"V{index}": text for index, text in enumerate(AWKWARD)}
    file = env_file(project, env)
    assert b"\nV1=a b\n" in file.read_bytes()
    assert start.docker(file).env == env


@pytest.mark.parametrize("text", ["a\nb", "a\n", "a\r"])
def test_a_line_break_is_refused_at_its_line(project, text):
    error = refuse(project, "docker-env", env={"A": text})
    assert "Docker would cut it" in error and "a.yaml:5:" in error


@pytest.mark.services
def test_the_longest_line_is_dockers(project):
    longest = "é" * 32766 + "x"
    file = env_file(project, {"A": longest}, doc="😀" * 20000)
    assert start.docker(file).env == {"A": longest}
    assert "64 KiB" in refuse(project, "docker-env", env={"A": longest + "x"})
    file.write_text(f"A={longest}x\n")
    with pytest.raises(start.Stopped):
        start.docker(file)


@pytest.mark.services
def test_a_variable_passes_through_under_its_own_name(project):
    file = env_file(project, {"T": expand("${T}"), "U": expand("${U-u}"), "V": expand("${W-w}/x")})
    assert start.docker(file, {"T": "a b", "W": "no"}).env == {"T": "a b", "U": "u", "V": "w/x"}
    assert start.docker(file, {"U": "mine"}).env == {"U": "mine", "V": "w/x"}
    assert "skips one that is unset: T, U." in file.read_text()
    assert "takes their defaults:\n#   W=w\n" in file.read_text()


def test_any_other_variable_needs_a_default(project):
    assert "cannot read HOME" in refuse(project, "docker-env", env={"A": expand("${HOME}/x")})


@pytest.mark.services
def test_the_headers_command_mounts_the_tables_and_the_runtime(project, repo):
    targets = {"docker-env": {"omit": ["serve"]}, "serve": {"omit": ["env"]}}
    sections = {"env": {"PYTHONPATH": "/own"}, "serve": {"model": "m"}, **with_tables(project, repo)}
    project.generate(spec(**sections, targets=targets))
    root = project.root / "generated"
    lines = project.read("generated/launch/a.docker.env").splitlines()
    options = " ".join(line[1:] for line in lines if line.startswith(("# docker run", "#   --mount")))
    command = options.replace("docker run", f"{shlex.quote(tool('docker'))} create") + " none"
    with mock_docker.daemon() as daemon:
        start.run([tool("dash"), "-c", command], daemon.environment, cwd=root / "launch")
    (request,) = daemon.created
    paths = "fla/cuda-sm90/m", "warmup/sparse-mla.json", "runtime/launchspec_runtime"
    assert [(m["Source"], m["Target"]) for m in request["HostConfig"]["Mounts"]] == [
        (f"{root}/launch/../{path}", f"/opt/launchspec/{path}") for path in paths
    ]
    assert "PYTHONPATH=/opt/launchspec/runtime:/own" in request["Env"]
    assert "LAUNCHSPEC_PINS=/opt/launchspec/fla/cuda-sm90/m" in request["Env"]
