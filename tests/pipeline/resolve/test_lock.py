"""What a lock does to launches. Its files are written here as `launchspec lock` writes them."""

import json

import pytest

import launch_consumers as start
import model_shapes as shapes
from launch_samples import expand, spec
from launchspec.pipeline.resolve.lock.entries import Entry, image_folder, model_folder

DIGEST = "sha256:" + "d" * 64
IMAGE = "vllm/vllm-openai:v0.25.0"


def lock_model(project, name, letter, revision="main", **files):
    folder = f"specs/{model_folder(name, revision)}"
    for stem, data in files.items():
        project.write(f"{folder}/{stem}.json", json.dumps(data))
    entry = Entry(name, revision, letter * 40, tuple(f"{stem}.json" for stem in files), None)
    return project.write(f"{folder}/lock.json", entry.encode())


def lock_image(project, name):
    project.write(f"specs/{image_folder(name)}/lock.json", Entry(name, "", DIGEST, (), None).encode())


def arguments(project, given=None):
    return start.script(project.root / "generated/launch/a.sh", given).argv[2:]


@pytest.mark.parametrize(
    "target",
    [
        "env",
        "script",
        "serve",
        "compose-env",
        "systemd",
        "slurm",
        "compose",
        "docker-run",
        "kubernetes",
        "lws",
    ],
)
def test_every_target_gets_the_commit_and_the_digest(project, target):
    lock_model(project, "org/m", "a")
    lock_image(project, f"docker.io/{IMAGE}")
    has_image = target in ("compose", "docker-run", "kubernetes", "lws")
    container = {"container": {"image": IMAGE, "gpus": 1}} if has_image else {}
    assert (
        project.generate(spec(serve={"model": "org/m"}, targets=[target], vllm="0.25.0", **container)).err
        == ""
    )
    (text,) = (path.read_text() for path in (project.root / "generated/launch").iterdir())
    assert "a" * 40 in text and (f"{IMAGE}@{DIGEST}" in text) == has_image


def test_further_containers_get_their_digests_and_a_local_image_none(project):
    lock_image(project, IMAGE)
    lock_image(project, "busybox")
    others = [
        {"name": "a", "image": "busybox:latest"},
        {"name": "b", "image": "own", "imagePullPolicy": "Never"},
    ]
    targets = {"kubernetes": {"pod": {"initContainers": others}}}
    assert (
        project.generate(
            spec(serve={"model": "/m"}, container={"image": IMAGE}, targets=targets),
        ).code
        == 0
    )
    text = project.read("generated/launch/a.kubernetes.yaml")
    assert f"busybox:latest@{DIGEST}" in text and "image: own\n" in text


@pytest.mark.services
@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({}, ["org/a", "--revision", "a" * 40]),
        ({"MODEL": "org/other"}, ["org/other"]),
        ({"BRANCH": "v2"}, ["org/a", "--revision", "b" * 40]),
        ({"MODEL": "org/other", "BRANCH": "v2"}, ["org/other", "--revision", "v2"]),
    ],
)
def test_a_commit_goes_only_with_its_own_model_and_revision(project, given, wanted):
    lock_model(project, "org/a", "a")
    lock_model(project, "org/a", "b", "v2")
    switches = {"MODEL": {"default": "org/a", "sets": "serve.model"}}
    switches["BRANCH"] = {"choices": ["v2"], "sets": "serve.revision"}
    project.generate(spec(switches=switches, targets=["script"]))
    assert arguments(project, given) == wanted


@pytest.mark.services
@pytest.mark.parametrize(
    ("serve", "added"),
    [
        ({"tokenizer": "org/m"}, {"--revision": "a" * 40}),
        ({"tokenizer": expand("${T:-org/t}")}, {"--revision": "a" * 40, "--tokenizer-revision": "main"}),
        ({"hf-config-path": "org/other"}, {}),
        ({"config": "/etc/vllm.yaml"}, {}),
        ({"model": "org/speculator"}, {}),
        ({"revision": expand("${R:-main}")}, {"--revision": "main"}),
    ],
)
def test_no_other_repository_is_given_the_models_commit(project, serve, added):
    lock_model(project, "org/m", "a")
    lock_model(project, "org/speculator", "b", config={"speculators_config": {}})
    project.generate(spec(serve={"model": "org/m"} | serve, targets=["script"]))
    words = arguments(project)
    assert {flag: words[index + 1] for index, flag in enumerate(words) if flag.endswith("revision")} == added


@pytest.mark.services
@pytest.mark.parametrize("config", [{"method": "mtp"}, '{"method": "deepseek_mtp"}', {"method": "ngram"}])
def test_a_draft_within_the_models_repository_is_pinned_too(project, config):
    lock_model(project, "org/m", "a")
    project.generate(spec(serve={"model": "org/m", "speculative-config": config}, targets=["script"]))
    assert json.loads(arguments(project)[2]).get("revision") == ("a" * 40 if "mtp" in str(config) else None)


def test_the_checks_read_the_locked_files(project):
    lock_model(project, "org/m", "a", config=shapes.qwen3_8b(), tokenizer_config={"tokenizer_class": "A"})
    lock_model(project, "org/lora", "b", adapter_config={"r": 64})
    serve = {"model": "org/m", "max-model-len": 10**6, "enable-lora": True, "lora-modules": ["a=org/lora"]}
    found = project.refuse(spec(serve=serve, vllm="0.25.0"))
    assert all(f"[{rule}]" in found for rule in ("context-too-long", "no-chat-template", "adapter-rank"))


def test_what_the_lock_lacks_gets_a_warning(project):
    assert project.generate(spec(serve={"model": "org/new"})).err == ""
    lock_model(project, "org/m", "a")
    assert "does not have the model org/new [not-locked]" in project.run("generate").err
    assert project.generate(spec(serve={"model": "org/new"}, allow=["not-locked"])).err == ""


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("a" * 40, "main"), "not a lock that launchspec wrote"),
        (lambda text: text[:30], "not a lock that launchspec wrote"),
        (lambda text: text.replace("[]", '["../../a.yaml"]'), "not a lock that launchspec wrote"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "upgrade launchspec"),
        (lambda text: f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> b\n", "merge-conflict"),
    ],
)
def test_a_damaged_lock_is_refused(project, change, cause):
    file = lock_model(project, "org/m", "a")
    file.write_text(change(file.read_text()))
    assert cause in project.refuse(spec(serve={"model": "org/m"}))


@pytest.mark.services
def test_a_lock_saved_on_windows_reads_the_same_and_import_is_proven_without_it(project):
    file = lock_model(project, "org/m", "a")
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    project.write("a.sh", "vllm serve org/m\n")
    assert project.run("import", "a.sh").code == project.run("generate").code == 0
    assert arguments(project) == ["org/m", "--revision", "a" * 40]
