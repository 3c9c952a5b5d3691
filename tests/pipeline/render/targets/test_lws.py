"""LeaderWorkerSets, judged by a real API server with the project's own definition of them."""

import copy

import pytest
import yaml

import kube_cluster
import launch_consumers as start
import vllm_parser
from launch_samples import expand, generate, refuse, spec, with_tables
from launchspec.pipeline.render.targets.kubernetes.api_fields import _LEADER_WORKER_SET

IMAGE = {"image": "none"}
FOUR = {name: {} for name in ("head", "w1", "w2", "w3")}


@pytest.fixture(scope="module")
def definition(shared_data):
    file = shared_data / "crds/leaderworkerset.yaml"
    kube_cluster.define(file)
    return yaml.load(file.read_text(), yaml.CSafeLoader)


def write(project, serve, options=None, nodes=FOUR, **sections):
    serve = {"model": "m"} | serve
    return generate(
        project, "lws.yaml", "lws", options, serve=serve, container=IMAGE, nodes=nodes, **sections
    )


def started(objects, secret=None):
    """Each pod of one group, with the variables that the controller puts first."""
    group = next(one for one in objects if one["kind"] == "LeaderWorkerSet")["spec"]["leaderWorkerTemplate"]
    for index in range(group["size"]):
        template = copy.deepcopy(
            group["workerTemplate"] if index else group.get("leaderTemplate", group["workerTemplate"])
        )
        given = {"LWS_LEADER_ADDRESS": "leader", "LWS_GROUP_SIZE": group["size"], "LWS_WORKER_INDEX": index}
        (container,) = template["spec"]["containers"]
        container["env"] = [{"name": k, "value": str(v)} for k, v in given.items()] + container.get("env", [])
        pod = start.pod([{"kind": "Deployment", "spec": {"template": template}}, *objects], secret)
        yield start.execute(pod.argv, pod.env)


@pytest.mark.services
@pytest.mark.parametrize(
    ("serve", "address"),
    [
        ({"tp": 8, "pp": 4}, "master-addr"),
        ({"dp": 8, "data-parallel-size-local": 2}, "data-parallel-address"),
        ({"dp": 8, "data-parallel-size-local": 2, "data-parallel-hybrid-lb": True}, "data-parallel-address"),
        ({"tp": 2, "dp": 4, "data-parallel-external-lb": True}, "master-addr"),
    ],
    ids=str,
)
def test_each_pod_starts_as_its_nodes_script_does(project, serve, address):
    targets = {"lws": {}, "script": {"omit": ["container"]}}
    project.generate(
        spec(serve={"model": "m", address: "leader"} | serve, container=IMAGE, nodes=FOUR, targets=targets)
    )
    pods = started(list(yaml.safe_load_all(project.read("generated/launch/a.lws.yaml"))))
    for node, pod in zip(FOUR, pods, strict=True):
        script = start.script(project.root / f"generated/launch/a.{node}.sh")
        assert vllm_parser.parse(pod.argv[2:]) == vllm_parser.parse(script.argv[2:])


@pytest.mark.services
def test_the_server_takes_a_set_with_replicas_tables_and_a_service(project, repo, definition):
    options = {"replicas": 3, "set": {"spec": {"startupPolicy": "LeaderCreated"}}, "labels": {"team": "a"}}
    env = {"TOKEN": expand("${TOKEN}"), "SIZE": expand("${LWS_GROUP_SIZE}")}
    objects = kube_cluster.apply(write(project, {"tp": 16}, options, env=env, **with_tables(project, repo)))
    *maps, whole, service = objects
    group = whole["spec"]["leaderWorkerTemplate"]
    assert [one["metadata"]["name"] for one in (*maps, service)] == [
        "a-leader-tables",
        "a-worker-tables",
        "a-leader",
    ]
    assert (whole["spec"]["replicas"], group["size"], group["restartPolicy"]) == (
        3,
        4,
        "RecreateGroupOnPodRestart",
    )
    assert service["spec"]["selector"]["leaderworkerset.sigs.k8s.io/worker-index"] == "0"
    for pod in started(objects, {"TOKEN": "t"}):
        assert (pod.env["TOKEN"], pod.env["SIZE"], pod.argv[-2:]) == ("t", "4", ["--master-addr", "leader"])
    leader, worker = (group[role]["spec"]["containers"][0] for role in ("leaderTemplate", "workerTemplate"))
    assert leader["resources"] == worker["resources"] == {"limits": {"nvidia.com/gpu": 4}}
    assert "readinessProbe" in leader and "readinessProbe" not in worker


@pytest.mark.services
def test_the_example_is_taken_and_read_by_vllm(repo, definition):
    objects = kube_cluster.apply(repo / "generated/launch/deepseek-v3.2-cluster.lws.yaml")
    leader, worker = (vllm_parser.parse(pod.argv[2:]) for pod in started(objects))
    assert (
        (leader["nnodes"], leader["master_addr"])
        == (worker["nnodes"], worker["master_addr"])
        == (2, "leader")
    )
    assert (worker["node_rank"], worker["headless"]) == (1, True)


@pytest.mark.services
def test_our_fields_are_those_of_the_definition(definition):
    def names(schema):
        known = schema.get("properties", {})
        return {
            name: {} if name in ("leaderTemplate", "workerTemplate") else names(known[name]) for name in known
        }

    theirs = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert names(_LEADER_WORKER_SET) == names(theirs)


def test_it_needs_no_address_and_a_launch_without_nodes_is_a_group_of_one(project):
    assert (
        project.generate(
            spec(serve={"model": "m", "tp": 4}, container=IMAGE, nodes=FOUR, targets=["lws"])
        ).err
        == ""
    )
    (pod,) = started(list(yaml.safe_load_all(write(project, {}, nodes=None).read_text())))
    assert pod.argv == ["vllm", "serve", "m"]


def test_where_every_node_serves_the_service_has_them_all(project):
    *_, service = yaml.safe_load_all(write(project, {"dp": 4, "data-parallel-external-lb": True}).read_text())
    assert service["spec"]["selector"] == {"leaderworkerset.sigs.k8s.io/name": "a"}


@pytest.mark.parametrize(
    ("options", "last", "message"),
    [
        ({}, {"env": {"A": 1}}, 'the nodes "w1" and "w3" differ in env.A'),
        ({}, {"targets": {"lws": {"labels": {"a": "b"}}}}, "differ in their pods"),
        ({}, {"targets": {"lws": {"replicas": 2}}}, "the option replicas is for all the nodes"),
        ({}, {"targets": {"lws": None}}, '"w3" does not have it'),
        ({"set": {"spec": {"startupPolcy": "LeaderReady"}}}, {}, 'did you mean "startupPolicy"?'),
        ({"set": {"spec": {"leaderWorkerTemplate": {"size": 2}}}}, {}, "the size must be 4"),
    ],
)
def test_refusals(project, options, last, message):
    serve = {"model": "m", "tp": 4, "master-addr": "h"}
    nodes = FOUR | {"w3": last | ({"container": None} if last == {"targets": {"lws": None}} else {})}
    assert message in refuse(project, "lws", options, serve=serve, container=IMAGE, nodes=nodes)
