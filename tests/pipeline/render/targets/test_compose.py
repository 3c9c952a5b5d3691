import shutil

import pytest

import launch_consumers as start
from launch_samples import expand, generate, refuse, with_tables

IMAGE = {"image": "none"}


def compose_file(project, container, options=None, **sections):
    return generate(project, "compose.yaml", "compose", options, container=IMAGE | container, **sections)


@pytest.mark.services
def test_service_keys_reach_docker(project):
    container = {
        "image": expand("none:${TAG:-1}"),
        "ipc": "host",
        "shm_size": "1gb",
        "cpus": 1.5,
        "restart": "no",
        "ports": ["22:22"],
        "ulimits": {"memlock": -1},
        "labels": {"price": "$5"},
        "volumes": ["cache:/c", expand("${MODELS}:/m:ro"), "./near:/n"],
        "healthcheck": {"test": ["CMD-SHELL", "echo $HOME"]},
    }
    file = compose_file(project, container, name="Big.1+x")
    request = start.compose(file, {"MODELS": "/models"}).details
    host = request["HostConfig"]
    assert (request["Image"], request["Labels"]["price"]) == ("none:1", "$5")
    assert request["Healthcheck"]["Test"] == ["CMD-SHELL", "echo $HOME"]
    assert (host["IpcMode"], host["ShmSize"], host["NanoCpus"]) == ("host", 2**30, 1_500_000_000)
    assert host["PortBindings"]["22/tcp"][0]["HostPort"] == "22"
    assert host["Ulimits"] == [{"Name": "memlock", "Soft": -1, "Hard": -1}]
    assert sorted(host["Binds"]) == ["/models:/m:ro", f"{file.parent}/near:/n:rw", "cache:/c:rw"]


@pytest.mark.services
@pytest.mark.parametrize(
    ("gpus", "wanted"),
    [
        ("all", [(-1, None)]),
        (2, [(2, None)]),
        (expand("${N:-3}"), [(3, None)]),
        ([0, "GPU-1"], [(0, ["0", "GPU-1"])]),
        ([{"driver": "nvidia", "count": 4}], [(4, None)]),
        (0, []),
        (None, []),
    ],
)
def test_gpus(project, gpus, wanted):
    file = compose_file(project, {"gpus": gpus, "deploy": {"resources": {"limits": {"memory": "1g"}}}})
    host = start.compose(file).details["HostConfig"]
    assert [(device["Count"], device["DeviceIDs"]) for device in host["DeviceRequests"] or ()] == wanted
    assert host["Memory"] == 2**30


@pytest.mark.services
def test_a_number_keeps_its_spelling(project):
    project.generate("""
        kind: launch
        name: a
        container: {image: none, cpus: 1.50, labels: {version: 1.10, large: 1e3}}
        targets: [compose]
        """)
    request = start.compose(project.root / "generated/launch/a.compose.yaml").details
    assert (request["Labels"]["version"], request["Labels"]["large"]) == ("1.10", "1e3")
    assert request["HostConfig"]["NanoCpus"] == 1_500_000_000


@pytest.mark.services
def test_an_entrypoint_takes_the_place_of_vllm_serve(project):
    file = compose_file(project, {"entrypoint": ["/start", "$1"]}, serve={"model": "m"})
    assert start.compose(file).argv == ["/start", "$1", "m"]


@pytest.mark.services
def test_a_launch_without_arguments_keeps_its_own_command(project):
    assert start.compose(compose_file(project, {"command": "run 'a b'"})).argv == ["run", "a b"]


@pytest.mark.services
def test_networks_and_the_top_level(project):
    top = {"networks": {"theirs": {"external": True}}, "services": {"proxy": IMAGE}}
    file = compose_file(project, {"networks": ["ours", "theirs"]}, {"service": "llm", "top-level": top})
    config = start.compose_config(file)
    assert (config["name"], sorted(config["services"])) == ("a", ["llm", "proxy"])
    assert config["networks"]["theirs"]["external"] and config["networks"]["ours"]["name"] == "ours"


def mounts(started):
    found = started.details["HostConfig"].get("Mounts", ())
    # As mounts, and not as Binds, they make Docker refuse a source that is missing.
    assert all(m["ReadOnly"] and not m["BindOptions"].get("CreateMountpoint") for m in found)
    return {mount["Target"].removeprefix("/opt/launchspec/"): mount["Source"] for mount in found}


@pytest.mark.services
def test_tables_and_the_runtime_are_mounted_from_wherever_the_file_is(project, repo):
    compose_file(project, {}, serve={"model": "m"}, **with_tables(project, repo))
    root = shutil.move(project.root / "generated", project.root / "my bundle")
    file = root / "launch/a.compose.yaml"
    started = start.compose(file)
    paths = "fla/cuda-sm90/m", "warmup/sparse-mla.json", "runtime/launchspec_runtime"
    assert mounts(started) == {path: f"{root}/{path}" for path in paths}
    assert started.env["FLA_CONFIG_DIR"] == "/opt/launchspec/fla/cuda-sm90/m"
    assert started.env["PYTHONPATH"] == "/opt/launchspec/runtime"
    assert mounts(start.compose(file, {"LAUNCHSPEC_RUNTIME": "/site/pkg"}))[paths[2]] == "/site/pkg"


@pytest.mark.services
def test_a_runtime_in_the_image_is_not_mounted_but_still_demanded(project, repo):
    file = compose_file(
        project, {}, {"in-image": ["runtime"]}, serve={"model": "m"}, **with_tables(project, repo)
    )
    started = start.compose(file)
    assert len(mounts(started)) == 2 and "PYTHONPATH" not in started.env
    assert "--worker-extension-cls" in started.argv


@pytest.mark.parametrize("top", [{"$literal": None}, {"volumes": expand("${X}")}], ids=str)
def test_the_top_level_is_a_mapping(project, top):
    assert "write a mapping" in refuse(project, "compose", {"top-level": top}, container=IMAGE)


def test_an_image_that_starts_vllm_by_itself_would_skip_the_runtime(project, repo):
    error = refuse(project, "compose", container=IMAGE, **with_tables(project, repo))
    assert "loads the runtime through vLLM's arguments" in error


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({}, "needs an image"),
        ({"container": IMAGE | {"imge": "x"}}, 'did you mean "image"'),
        ({"container": IMAGE | {"environment": {"A": 1}}}, 'unknown key "environment"'),
        ({"container": IMAGE | {"command": "x"}, "serve": {"model": "m"}}, "both give the command"),
        ({"container": IMAGE | {"volumes": "/a:/b"}}, "volumes must be a list"),
        ({"container": IMAGE | {"gpus": "two"}}, "gpus must be all, a count"),
        ({"container": IMAGE | {"gpus": True}}, "gpus must be all, a count"),
        (
            {"container": IMAGE | {"gpus": 1, "deploy": {"resources": {"reservations": {"devices": [{}]}}}}},
            "both reserve devices",
        ),
        (
            {"container": IMAGE, "env": {"A": expand("${LAUNCHSPEC_ROOT}/x")}},
            "mounts only this launch's tables",
        ),
        ({"container": IMAGE, "serve": {"hf-overrides": {"a": expand('${X-"}')}}}, "X goes into JSON"),
    ],
)
def test_refusals(project, sections, message):
    error = refuse(project, "compose", **sections)
    assert message in error and "a.yaml:" in error


@pytest.mark.services
def test_the_container_has_time_to_finish_its_requests(project):
    file = compose_file(project, {}, serve={"model": "m", "shutdown-timeout": 300})
    assert start.compose(file).details["StopTimeout"] == 330


@pytest.mark.services
def test_the_nonroot_image_keeps_its_entrypoint(project):
    file = compose_file(project, {"image": "vllm:openai-nonroot"}, serve={"model": "m"})
    assert start.compose(file).argv == ["m"]
