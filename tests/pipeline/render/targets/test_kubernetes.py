import base64
import json
import subprocess
import sys

import pytest
import yaml

import kube_cluster
import launch_consumers as start
from launch_samples import expand, generate, refuse, spec, with_tables
from launchspec.pipeline.render.targets.kubernetes import manifest

IMAGE = {"image": "none"}
MODEL = {"model": "m"}


def write(project, options=None, container=(), **sections):
    sections = {"serve": MODEL, "container": IMAGE | dict(container)} | sections
    return generate(project, "kubernetes.yaml", "kubernetes", options, **sections)


def applied(*arguments, **sections):
    return kube_cluster.apply(write(*arguments, **sections))


def offline(*arguments, **sections):
    return list(yaml.safe_load_all(write(*arguments, **sections).read_text()))


def pod_of(objects):
    pod = next(o for o in objects if o["kind"] == "Deployment")["spec"]["template"]["spec"]
    return pod, pod["containers"][0]


def volumes_of(objects):
    pod, container = pod_of(objects)
    sources = {volume["name"]: volume for volume in pod["volumes"]}
    return {mount["mountPath"]: mount | sources[mount["name"]] for mount in container["volumeMounts"]}


@pytest.mark.services
def test_a_launch_named_vllm_gets_no_service_links(project):
    deployment, service = objects = applied(project, name="vllm", serve=MODEL | {"port": 81, "tp": 2})
    pod, container = pod_of(objects)
    assert service["metadata"]["name"] == "vllm" and pod["enableServiceLinks"] is False
    assert service["spec"]["selector"] == deployment["spec"]["template"]["metadata"]["labels"]
    assert service["spec"]["ports"][0]["targetPort"] == container["ports"][0]["containerPort"] == 81
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    for probe in "startupProbe", "readinessProbe", "livenessProbe":
        assert container[probe]["httpGet"] == {"path": "/health", "port": "api", "scheme": "HTTP"}
    assert volumes_of(objects)["/dev/shm"]["emptyDir"] == {"medium": "Memory"}


@pytest.mark.services
def test_service_keys_and_options_become_the_pod(project):
    keys = {
        "gpus": 3,
        "entrypoint": "run '$(A) b'",
        "working_dir": "/w",
        "user": "10:20",
        "privileged": True,
        "read_only": True,
        "cap_add": ["CAP_IPC_LOCK"],
        "network_mode": "host",
        "pid": "host",
        "runtime": "nvidia",
        "shm_size": "1.5GB",
        "mem_limit": "512m",
        "cpus": 1.5,
        "pull_policy": "never",
        "restart": "always",
        "stop_grace_period": "1m30s",
        "ports": ["80:8000", 9000],
        "volumes": [
            "/models:/m:ro",
            "cache:/c",
            "/scratch",
            {"type": "bind", "source": "/a", "target": "/b"},
        ],
    }
    options = {
        "namespace": "default",
        "replicas": 2,
        "gpu-resource": "amd.com/gpu",
        "startup-timeout": 95,
        "resources": {"limits": {"rdma/ib": 1}},
        "pod": {"nodeSelector": {"big": "yes"}},
    }
    deployment, service = objects = applied(project, options, keys)
    pod, container = pod_of(objects)
    assert start.pod(objects).argv == ["run", "$(A) b", "m"]
    assert container["resources"]["limits"] == {
        "amd.com/gpu": "3",
        "cpu": "1500m",
        "memory": "512Mi",
        "rdma/ib": "1",
    }
    assert container["securityContext"] == {
        "runAsUser": 10,
        "runAsGroup": 20,
        "privileged": True,
        "readOnlyRootFilesystem": True,
        "capabilities": {"add": ["IPC_LOCK"]},
    }
    assert (container["workingDir"], container["imagePullPolicy"]) == ("/w", "Never")
    assert (container["startupProbe"]["failureThreshold"], deployment["spec"]["replicas"]) == (10, 2)
    assert (pod["hostNetwork"], pod["hostPID"], pod["terminationGracePeriodSeconds"]) == (True, True, 90)
    assert (pod["nodeSelector"], pod["runtimeClassName"]) == ({"big": "yes"}, "nvidia")
    assert [(p["port"], p["targetPort"]) for p in service["spec"]["ports"]] == [(80, 8000), (9000, 9000)]
    volumes = volumes_of(objects)
    assert (volumes["/m"]["hostPath"]["path"], volumes["/m"]["readOnly"]) == ("/models", True)
    assert (volumes["/b"]["hostPath"]["path"], volumes["/scratch"]["emptyDir"]) == ("/a", {})
    assert volumes["/c"]["persistentVolumeClaim"] == {"claimName": "cache"}
    assert volumes["/dev/shm"]["emptyDir"]["sizeLimit"] == "1536Mi"


@pytest.mark.parametrize(
    ("serve", "count"),
    [
        ({}, 1),
        ({"tp": 2, "pp": 3, "dp": 2}, 12),
        ({"tp": 2, "dp": 4, "data-parallel-size-local": 3}, 6),
        ({"tp": 2, "dp": 4, "data-parallel-rank": 1}, 2),
        ({"tp": 8, "nnodes": 2}, 4),
        ({"tensor-parallel": 8}, 8),
        ({"tensor_par": 4, "pipeline-parallel": 2, "nnode": 2}, 4),
    ],
)
def test_the_gpu_count_follows_from_the_arguments(project, serve, count):
    _, container = pod_of(offline(project, serve=MODEL | serve))
    assert container["resources"]["limits"] == {"nvidia.com/gpu": count}


def test_probes_speak_the_servers_protocol(project):
    _, container = pod_of(offline(project, serve=MODEL | {"ssl-certfile": "/c"}))
    assert container["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"
    _, container = pod_of(offline(project, serve=MODEL | {"grpc": True}))
    assert container["readinessProbe"]["tcpSocket"] == {"port": "api"}


@pytest.mark.services
@pytest.mark.parametrize(("level", "handler"), [(1, "httpGet"), (2, "tcpSocket")])
def test_a_server_that_requires_a_certificate_is_only_connected_to(project, level, handler):
    _, container = pod_of(applied(project, serve=MODEL | {"ssl-certfile": "/c", "ssl-cert-reqs": level}))
    assert all(handler in container[f"{name}Probe"] for name in ("startup", "readiness", "liveness"))


@pytest.mark.services
def test_a_launch_with_no_api_server_has_no_probe_and_no_service(project):
    (deployment,) = applied(project, serve=MODEL | {"api-server-count": 0})
    assert pod_of([deployment])[1].keys().isdisjoint({"ports", "startupProbe", "livenessProbe"})


@pytest.mark.services
def test_each_rank_of_a_multi_port_server_has_a_port_and_the_supervisor_is_probed(project):
    serve = {"dp": 3, "data-parallel-size-local": 3, "data-parallel-multi-port-external-lb": True}
    objects = applied(project, {}, {"ports": ["80:8000"]}, serve=MODEL | serve)
    container = pod_of(objects)[1]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports[container["readinessProbe"]["httpGet"]["port"]] == 9256
    assert {p["port"]: p["targetPort"] for p in objects[1]["spec"]["ports"]} == {
        80: 8000,
        8001: 8001,
        8002: 8002,
    }


@pytest.mark.services
@pytest.mark.parametrize(
    ("timeout", "keys", "seconds"),
    [(0, {}, 30), (300, {}, 330), (expand("${T:-60}"), {}, 90), (300, {"stop_grace_period": "10m"}, 600)],
)
def test_the_pod_has_time_to_finish_its_requests(project, timeout, keys, seconds):
    pod, _ = pod_of(applied(project, {}, keys, serve=MODEL | {"shutdown-timeout": timeout}))
    assert pod["terminationGracePeriodSeconds"] == seconds


@pytest.mark.services
def test_replicas_roll_with_no_spare_gpu(project):
    assert applied(project, {"replicas": 2})[0]["spec"]["strategy"] == {
        "type": "RollingUpdate",
        "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1},
    }


@pytest.mark.parametrize("image", ["vllm:openai-nonroot", "registry/vllm-openai-nonroot:v0.35.0"])
def test_the_nonroot_image_keeps_its_entrypoint(project, image):
    assert start.pod(offline(project, {}, {"image": image})).argv == ["m"]


@pytest.mark.parametrize(
    ("counts", "wanted"), [((None, None), [8, 8]), ((8, 8), [8, 8]), ((16, 16), [8, 8]), ((12, 4), [12, 4])]
)
def test_on_ray_a_pod_asks_for_its_own_nodes_gpus(project, counts, wanted):
    nodes = {
        name: {"gpu": {"name": "H100", "count": count}} for name, count in zip("xy", counts, strict=True)
    }
    serve = MODEL | {"tp": 16, "distributed-executor-backend": "ray"}
    project.generate(spec(serve=serve, container=IMAGE, nodes=nodes, targets=["kubernetes"]))
    files = (yaml.safe_load_all(project.read(f"generated/launch/a.{name}.kubernetes.yaml")) for name in nodes)
    assert [pod_of(file)[1]["resources"]["limits"]["nvidia.com/gpu"] for file in files] == wanted


def test_variables_come_from_the_secret_and_leave_the_images_own_alone(project):
    objects = offline(project, {"secret": "keys"}, env={"T": expand("${T}"), "A": expand("${HOME}/x")})
    sources = [e["valueFrom"]["secretKeyRef"] for e in pod_of(objects)[1]["env"] if "valueFrom" in e]
    assert sources == [{"name": "keys", "key": "HOME"}, {"name": "keys", "key": "T"}]
    assert start.pod(objects, {"T": "t", "HOME": "/h"}).env == {"SECRET_HOME": "/h", "T": "t", "A": "/h/x"}


@pytest.mark.services
def test_the_pod_gets_its_tables_byte_for_byte_and_a_runtime_that_imports(project, repo):
    objects = applied(project, **with_tables(project, repo))
    # As the file's header says to make it.
    folder = repo / "runtime/launchspec_runtime"
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-c", "runtime.zip", folder], cwd=project.root, check=True
    )
    creation = "create", "configmap", "launchspec-runtime", f"--from-file={project.root}/runtime.zip"
    runtime = json.loads(kube_cluster.kubectl(*creation, "--dry-run=server", "-o", "json"))
    maps = {
        objects[0]["metadata"]["name"]: {key: text.encode() for key, text in objects[0]["data"].items()},
        "launchspec-runtime": {key: base64.b64decode(text) for key, text in runtime["binaryData"].items()},
    }
    files = {
        f"{path}/{item['path']}": maps[volume["configMap"]["name"]][item["key"]]
        for path, volume in volumes_of(objects).items()
        for item in volume.get("configMap", {}).get("items", ())
    }
    env = start.pod(objects).env
    archive = project.write("pod/runtime.zip", files.pop(env["PYTHONPATH"]))
    tables = "fla/cuda-sm90/m/l2norm_fwd_kernel.json", "fla/cuda-sm90/m/.recorded", "warmup/sparse-mla.json"
    assert files == {f"/opt/launchspec/{t}": (project.root / "generated" / t).read_bytes() for t in tables}
    assert env["LAUNCHSPEC_WARMUP"] in files
    code = "import launchspec_runtime.worker as w, launchspec_runtime.pins; print(w.__file__)"
    imported = start.run([sys.executable, "-SP", "-c", code], {"PYTHONPATH": str(archive)})
    assert imported.stdout.decode().startswith(str(archive))


def test_a_changed_table_replaces_the_pod(project, repo):
    tables = with_tables(project, repo)
    before = offline(project, **tables)[1]["spec"]["template"]
    project.write("specs/pins.yaml", project.read("specs/pins.yaml").replace("BT: 16", "BT: 32"))
    assert offline(project, **tables)[1]["spec"]["template"] != before


def test_tables_past_a_config_maps_size_are_refused(project, repo, monkeypatch):
    monkeypatch.setattr(manifest, "MAX_TABLE_BYTES", 1000)
    tables = with_tables(project, repo)
    assert "in-image: [tables]" in refuse(project, "kubernetes", serve=MODEL, container=IMAGE, **tables)
    assert [o["kind"] for o in offline(project, {"in-image": ["tables"]}, **tables)] == [
        "Deployment",
        "Service",
    ]


@pytest.mark.services
@pytest.mark.parametrize("sizes", [{"tp": 4}, {"dp": 4, "data-parallel-size-local": 2}], ids=str)
def test_only_the_head_of_two_nodes_has_ports_and_services(project, sizes):
    serve = MODEL | sizes | {"master-addr": "a-head-peers"}
    project.generate(spec(serve=serve, container=IMAGE, nodes={"head": {}, "w": {}}, targets=["kubernetes"]))
    head, worker = (
        kube_cluster.apply(project.root / f"generated/launch/a.{node}.kubernetes.yaml")
        for node in ("head", "w")
    )
    assert [o["metadata"]["name"] for o in head + worker] == ["a-head", "a-head", "a-head-peers", "a-w"]
    assert head[2]["spec"]["clusterIP"] == "None" and head[2]["spec"]["publishNotReadyAddresses"]
    assert "ports" in pod_of(head)[1] and "ports" not in pod_of(worker)[1]


@pytest.mark.services
@pytest.mark.parametrize("name", ["Qwen3.5_x+y", "8b", "_", "x" * 100])
def test_any_launch_name_gives_valid_names(project, name):
    assert len(applied(project, name=name)) == 2


def test_two_launches_cannot_share_a_name_in_the_cluster(project):
    project.write("specs/b.yaml", spec("a.b", serve=MODEL, container=IMAGE, targets=["kubernetes"]))
    assert "as a-b" in refuse(project, "kubernetes", name="a_b", serve=MODEL, container=IMAGE)


@pytest.mark.parametrize(
    "keys",
    [
        {"ulimits": {"memlock": -1}},
        {"devices": ["/dev/kfd"]},
        {"gpus": [0, 1]},
        {"user": "vllm"},
        {"restart": "no"},
        {"network_mode": "none"},
        {"shm_size": "big"},
        {"entrypoint": []},
        {"entrypoint": "a 'b"},
        {"ports": ["127.0.0.1:80:80"]},
        {"ports": [99999]},
        {"volumes": ["./near:/n"]},
        {"volumes": ["~/.cache:/n"]},
        {"volumes": ["/a:/b:z"]},
        {"volumes": ["/a:/c", "/b:/c"]},
        {"volumes": [expand("${HOME}:/h")]},
    ],
    ids=str,
)
def test_a_key_that_a_pod_cannot_have_is_refused_until_omitted(project, keys):
    name = f"container.{next(iter(keys))}"
    assert f"omit: [{name}]" in refuse(project, "kubernetes", serve=MODEL, container=IMAGE | keys)
    assert f"It leaves out: {name}." in write(project, {"omit": [name]}, keys).read_text()


@pytest.mark.parametrize(
    ("options", "sections", "message"),
    [
        ({}, {"serve": {"host": "127.0.0.1"}}, "no probe or Service would reach it"),
        ({}, {"serve": {"uds": "/s"}}, "a Service needs a port"),
        ({}, {"serve": {"port": expand("${PORT}")}}, "needs serve.port as a number"),
        ({}, {"serve": {"port": "9" * 5000}}, "needs serve.port as a number"),
        ({}, {"serve": {"port": 0}}, "from 1 to 65535"),
        ({}, {"serve": {}}, "needs a number of GPUs"),
        ({}, {"env": {"A": expand("${X-1}"), "B": expand("${X-2}")}}, "X has two defaults"),
        ({}, {"env": {"A": expand("${X}/"), "SECRET_X": 1}}, "writes SECRET_X itself"),
        ({"replicas": 2}, {"nodes": {"n": {}}}, "a node cannot have replicas"),
        ({"pod": {"nodeName": expand("${N}")}}, {}, "takes plain data"),
    ],
)
def test_refusals(project, options, sections, message):
    error = refuse(project, "kubernetes", options, **({"serve": MODEL, "container": IMAGE} | sections))
    assert message in error and "a.yaml:" in error
