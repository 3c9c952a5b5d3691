"""A marked secret, planted in every place that can hold one, is in no output, log, cache or bundle."""

import argparse
import json
import os
import random
import re
import shlex
import string
import subprocess
import sys
import tarfile
import tempfile
import zipfile

import pytest
import yaml

import launch_consumers
import release_project
import stand_in_vllm
from launchspec.cli.main import COMMANDS, build_parser

MARK = "Zq7M4rk"
# What surrounds the mark and some random characters. The last two need escapes in JSON, YAML and a shell.
SHAPES = ["/%s+/=", "%s", "sk-%s", "-%s", "$%s", "%s" + "x7Y" * 60, "a'b%s", 'a"b\\%s']
every_shape = pytest.mark.parametrize(
    "shape", [SHAPES[0], *(pytest.param(shape, marks=pytest.mark.slow) for shape in SHAPES[1:])]
)
WORKLOAD = [sys.executable, "-c", "import os, sys; print(os.environ['HF_TOKEN']); sys.exit(str(sys.argv))"]


class Secrets:
    """Gives another secret each time, so that finding one in an easy place does not hide the rest."""

    def __init__(self, shape, seed=0):
        self._shape, self._random = shape, random.Random(seed)

    def __call__(self, shape=None):
        tail = "".join(self._random.choices(string.ascii_letters + string.digits, k=14))
        return (shape or self._shape) % f"{MARK}{tail}"


def planted_spec(new):
    return {
        "kind": "launch",
        "name": "a",
        "doc": f"Ask it with HF_TOKEN={new('%s')}",
        "vllm": "0.25.0",
        "switches": {"WHICH": {"default": new()}, "ADMIN_TOKEN": {"default": new()}},
        "vars": {"EXTRA": f"--port 1 --api-key {new('%s')}", "ANY": new("hf_%s")},
        "env": {
            "VLLM_API_KEY": new(),
            "HF_TOKEN": {"$file": "token.txt"},
            "DB_PASSWORD": {"$expand": f"${{DB_PASSWORD:-{new('%s')}}}"},
            "HTTPS_PROXY": f"http://me:{new('%s')}@proxy:3128",
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer {new('%s')}",
        },
        "serve": {
            "model": "org/m",
            "api-key": [new(), {"$expand": "${WHICH}"}, new()],
            "hf-token": new(),
            "model-loader-extra-config": {"s3": {"aws_secret_access_key": new()}},
        },
        "container": {"image": f"vllm/vllm-openai@sha256:{'a' * 64}", "gpus": 1},
        "targets": {
            "env": {"omit": ["container"]},
            "script": {"setup": f"export REDIS_PASSWORD={shlex.quote(new())}", "omit": ["vars", "container"]},
            **{name: {"omit": ["vars", "container"]} for name in ("systemd", "slurm")},
            **{name: {"omit": ["vars"]} for name in ("docker-run", "compose", "kubernetes")},
        },
    }


def write_spec(project, new, style=False, width=80, **changes):
    spec = planted_spec(new)
    for section, keys in changes.items():
        spec[section] = spec[section] | keys if isinstance(keys, dict) else keys
    text = yaml.safe_dump(spec, sort_keys=False, default_flow_style=style, width=width)
    project.write("specs/a.yaml", f"# was: VLLM_API_KEY={new('%s')}\n{text}".encode())
    project.write("specs/token.txt", f"{new()}\n".encode())
    project.write("specs/b.yaml", "kind: launch\nname: b\nserve: {model: /models/m}\n")


def planted_files(new):
    """Launch files with a mistake on or near the line of each secret."""

    def word():
        return shlex.quote(new())

    def literal():
        return new().replace("$", "$$")

    container = {
        "name": "vllm",
        "image": "vllm/vllm-openai:v0.25.0",
        "args": ["m", f"--api-key={new()}", "--hf-token", new(), "--prot"],
        "env": [{"name": "VLLM_API_KEY", "value": new()}, {"value": new(), "name": "HF_TOKEN"}],
    }
    service = {
        "image": "vllm/vllm-openai:v0.25.0",
        "command": ["m", "--api-key=${FROM_FILE}", f"--hf-token={literal()}", "--prot"],
        "environment": [f"HF_TOKEN={literal()}", "VLLM_TYPO=1"],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [container]}}
    return {
        "serve.sh": f'K={word()}; HF_TOKEN={word()} VLLM_TYPO=1 vllm serve m --api-key "$K" --prot 1\n',
        "long.sh": f"vllm serve m --prot 1 --api-key \\\n  {word()} {word()} --prot 2 --api-kye={word()}\n",
        "json.sh": f"vllm serve m --hf-overrides {shlex.quote(json.dumps({'token': new()})[:-1])}\n",
        "unclosed.sh": f'vllm serve m --api-key "{new("%s")}\n',
        "docker.sh": f"docker run -e HF_TOKEN={word()} vllm/vllm-openai m --api-key {word()} --prot\n",
        "vllm.service": f"[Service]\nEnvironment=VLLM_TYPO=1 HF_TOKEN={new('%s')}\nExecStart=vllm serve m\n",
        "Dockerfile": f'FROM vllm/vllm-openai:v0.25.0\nENV VLLM_TYPO=1 HF_TOKEN={word()}\nCMD ["m"]\n',
        "config.yaml": yaml.safe_dump({"model": "m", "api-key": new(), "max-model-len": 9, "prot": 1}),
        "pod.yaml": yaml.safe_dump(pod, default_flow_style=None, sort_keys=False),
        "pod.json": json.dumps(pod),
        "compose.yaml": yaml.safe_dump({"services": {"vllm": service}}, default_flow_style=None),
        "vllm.env": f"VLLM_TYPO=1\nVLLM_API_KEY={word()}\nVLLM_API_KEY={word()} x\n",
        ".env": f"FROM_FILE={new('%s')}\n",
    }


def command_lines(new):
    """A run of every command. Those that need a GPU or a network fail early, with the secret in the cause."""
    url, setting = f"http://me:{new('%s')}@127.0.0.1:99999", ["--set", f"WHICH={new()}"]
    workload = ["--", *WORKLOAD, "--api-key", new("%s")]
    return [
        ["generate", "--check"],
        ["generate", "--strict"],
        ["list"],
        ["show", "a", *setting, f"--set=ADMIN_TOKEN={new()}"],
        ["show", "a", "--set", f"HF_TOKEN={new()}"],
        ["show", "a", f"--api-key={new()}"],
        ["explain", "a"],
        ["explain", "a", "targets.script"],
        ["diff", "HEAD"],
        ["diff", "a", "b"],
        ["diff", "old.tar.gz", "--as", "bundles"],
        ["bundle", "-o", "new.tar.gz", "--allow-dirty"],
        ["verify", "old.tar.gz"],
        ["upgrade", "--to", "0.35.0"],
        ["lock", "--check"],
        ["schema", "--vllm", url],
        ["init"],
        ["lint", "generated"],
        ["import", "--dry-run", "--name", "c", f"vllm serve m --hf-token={shlex.quote(new())} $(more)"],
        ["preflight", "a", *setting, "--set", f"HF_ENDPOINT={url}", "--python", "no-python"],
        ["fit", url, "--gpu", "L4", "--vllm", "0.25.0", "--python", "no-python"],
        ["catalog", "build", url, "-o", "catalog.json", "--python", "no-python"],
        ["record", "a", *setting, "--command", shlex.join(WORKLOAD)],
        ["kernels", "record", "--model", "m", *workload],
        ["warmup", "record", "--table", "t", *workload],
        ["trace", "capture", "--source", "server", "--url", url],
    ]


def formats_of(words):
    parser = build_parser(words[0])
    for word in words[:2]:
        groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
        parser = groups[0].choices[word] if groups else parser
    choices = [action.choices for action in parser._actions if action.dest == "format"]
    return choices[0] if choices else [None]


def assert_unmarked(text, origin):
    # A part of the mark counts too, since a message may cut a value short.
    found = re.search(f".{{0,120}}({MARK[:5]}|{MARK[-5:]}).{{0,40}}", text)
    assert not found, f"{origin} shows {found[0]}"


def assert_files_unmarked(folder):
    for path in filter(os.path.isfile, folder.rglob("*")):
        assert_unmarked(path.read_bytes().decode(errors="replace"), path)


def run_in_every_format(project, words):
    for name in formats_of(words):
        at = words.index("--") if "--" in words else len(words)
        result = project.run(*words[:at], *(["--format", name] if name else []), *words[at:])
        assert_unmarked(result.out + result.err, f"{words[0]} as {name}")
        if name == "json" and result.out:
            json.loads(result.out)
    return result


@pytest.fixture(autouse=True)
def kept(monkeypatch, tmp_path_factory, capfd):
    """The folder of the commands' logs and caches. It and the children's output are searched afterwards."""
    folder = tmp_path_factory.mktemp("kept")
    release_project.isolate_git(monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    for name in "XDG_CACHE_HOME", "HF_HOME":
        monkeypatch.setenv(name, str(folder))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_TOKEN", Secrets("%s", seed=1)())
    yield folder
    assert_unmarked("".join(capfd.readouterr()), "a child process")
    assert_files_unmarked(folder)


def test_every_command_is_run():
    assert {words[0] for words in command_lines(Secrets("%s"))} == set(COMMANDS)


@every_shape
def test_no_command_shows_a_secret_of_the_specs_or_of_its_arguments(project, shape):
    new = Secrets(shape)
    write_spec(project, new, allow=["literal-secret"])
    release_project.commit(project)
    release_project.bundle(project, to="old.tar.gz")
    write_spec(project, new, serve={"port": 1})
    assert "a secret changed" in project.run("diff", "HEAD").out
    assert "+export VLLM_API_KEY=" in project.run("generate", "--check").out
    for words in command_lines(new):
        run_in_every_format(project, words)
    release_project.generate(project)
    assert project.run("bundle", "-o", "new.tar.gz", "--allow-dirty").code == 2
    assert not (project.root / "new.tar.gz").exists()


@every_shape
def test_no_error_in_a_spec_shows_a_secret(project, shape):
    new = Secrets(shape)
    mistakes = [
        {"serve": {"prot": 1}},
        {"serve": {"api-key": {"$expand": f"${{K:-{new('%s')}"}}},
        {"env": {"HF_TOKEN": {"$template": f"{new('%s')} {{{{ nothing }}}}"}}},
        {"env": {"HF_TOKEN": {"$command": ["sh", "-c", "echo $HF_TOKEN >&2; exit 1"]}}},
        {"switches": {"ADMIN_TOKEN": {"default": new(), "choices": [new(), "b"]}}},
        {"switches": {"WHICH": {"default": new(), "pattern": "a+"}}},
        {"env": f"HF_TOKEN={new()}"},
        {"env": [f"HF_TOKEN={new()}"]},
        {"env": {f"HF_TOKEN={new()}": None}},
    ]
    for number, mistake in enumerate(mistakes):
        write_spec(project, new, [False, None, True][number % 3], [60, 9999][number % 2], **mistake)
        assert run_in_every_format(project, ["generate", "--allow-commands"]).code == 2, mistake
    # Text that is not YAML: each line with a secret, doubled or indented wrongly.
    write_spec(project, new)
    lines = project.read("specs/a.yaml").split("\n")
    for number, line in enumerate(lines):
        for wrong in (f"{line}\n{line}", f"\t{line}") if MARK in line else ():
            project.write("specs/a.yaml", "\n".join([*lines[:number], wrong, *lines[number + 1 :]]).encode())
            result = project.run("list")
            assert_unmarked(result.out + result.err, wrong)


@every_shape
def test_lint_and_import_show_no_secret_of_a_launch_file(project, shape):
    files = planted_files(Secrets(shape))
    for name, text in files.items():
        project.write(name, text.encode())
    for name in files.keys() - {".env"}:
        run_in_every_format(project, ["lint", name])
        run_in_every_format(project, ["import", name, "--dry-run"])
    found = project.run("lint", *files, "--format", "json").json["problems"]
    warned = {problem["positions"][0]["file"] for problem in found if problem["rule"] == "literal-secret"}
    assert warned >= {"serve.sh", "docker.sh", "vllm.service", "pod.yaml", "pod.json", "compose.yaml"}
    assert warned >= {"Dockerfile", "config.yaml"}
    assert ".env" not in warned


LATE = """
    kind: launch
    name: a
    switches: {ADMIN_TOKEN: {}, WHICH: {}}
    env: {VLLM_API_KEY: {$expand: "${KEY:?}"}, DB_PASSWORD: {$expand: "${WHICH}"}}
    serve: {model: /models/m, hf-token: {$expand: "${ADMIN_TOKEN}"}}
    cache: {path: {$expand: "${KEPT:-/var/cache/vllm}"}}
    targets: {script: {}, env: {quote: shell}}
"""


def test_a_start_prints_no_secret_that_it_is_given(project):
    project.generate(LATE)
    for shape in SHAPES:
        new = Secrets(shape)
        given = {name: new() for name in ("KEY", "ADMIN_TOKEN", "WHICH")} | {"KEPT": str(project.root)}
        launch = project.root / "generated/launch/a"
        for started in (
            launch_consumers.script(f"{launch}.sh", given, shell="sh"),
            launch_consumers.sourced(f"{launch}.env", given),
        ):
            assert started.env["VLLM_API_KEY"] == given["KEY"]
            assert_unmarked(started.details, "a start")


@pytest.mark.torch
def test_a_recording_its_start_cache_and_its_bundle_hold_no_secret(project, monkeypatch):
    new = Secrets("/%s")
    variables, command = stand_in_vllm.install(project)
    monkeypatch.setenv("PYTHONPATH", variables["PYTHONPATH"])
    project.generate(LATE)
    key = new()
    words = ["record", "a", "--start-cache", "--checks=1", "--command", shlex.join(command)]
    words += [f"--set=KEY={key}", f"--set=WHICH={new()}", f"--set=ADMIN_TOKEN={new()}"]
    with monkeypatch.context() as patch:
        patch.setenv("FAILS_WITH", f"the key is {key}")
        assert "the key is (hidden)" in run_in_every_format(project, words).err
    result = project.run(*words)
    assert result.code == 0, result.err
    assert_unmarked(result.out + result.err, "record")
    release_project.commit(project)
    # The stand-in exits once the runtime has loaded and the start cache is unpacked.
    project.write("bin/vllm", f'#!/bin/sh\nexec {shlex.join(command[:-1])} "$@"\n').chmod(0o755)
    given = {"KEY": key, "WHICH": new(), "ADMIN_TOKEN": new(), "KEPT": str(project.root / "unpacked/kept")}
    given |= {"PATH": f"{project.root}/bin:{os.defpath}", "FAILS_PINNED_WITH": "enough"}
    script = project.root / "generated/launch/a.sh"
    started = subprocess.run([script], env=os.environ | given, capture_output=True, text=True, timeout=120)
    assert "enough" in started.stderr
    assert_unmarked(started.stdout + started.stderr, "a start")
    for cache in (project.root / "generated").rglob("*.zip"):
        zipfile.ZipFile(cache).extractall(project.root / "unpacked/start")
    release_project.unpack(release_project.bundle(project), project.root / "unpacked/bundle")
    assert (project.root / "unpacked/start").is_dir()
    for folder in "specs", "generated", "unpacked":
        assert_files_unmarked(project.root / folder)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("specs/templates/script.j2", "#!/bin/sh\n{{ header }}\nexport DB_PASSWORD=%s\n"),
        ("specs/release.yaml", "kind: bundle\nname: r\ndoc: pull it from https://me:%s@host/r\n"),
        ("cache/notes.txt", "hf_%s"),
    ],
)
def test_a_secret_beside_the_launches_stops_a_bundle(project, path, text):
    project.write("specs/a.yaml", "kind: launch\nname: a\nserve: {model: /m}\ntargets: [script]\n")
    project.write("cache/kernel.json", "{}")
    project.write(path, text % Secrets("%s")())
    release_project.commit(project)
    result = run_in_every_format(project, ["bundle", "-o", "b.tar.gz", "--cache", "cache"])
    assert result.code == 2 and "[literal-secret]" in result.err
    assert not (project.root / "b.tar.gz").exists()


def test_a_bundle_leaves_out_comments_remotes_other_launches_and_a_caches_logins(project):
    new = Secrets("%s")
    project.write("specs/a.yaml", f"# HF_TOKEN={new()}\nkind: launch\nname: a\nserve: {{model: /m}}\n")
    project.write("specs/b.yaml", f"kind: launch\nname: b\nenv: {{HF_TOKEN: {new()}}}\n")
    project.write("specs/release.yaml", "kind: bundle\nname: r\nlaunches: [a]\n")
    project.write("cache/triton/kernel.json", "{}")
    for name in (
        "vllm/key/cache_key_factors.json",
        "huggingface/token",
        "stored_tokens",
        ".aws/config",
    ):
        project.write(f"cache/{name}", new())
    release_project.commit(project)
    release_project.shell(project.root, "git", "remote", "add", "origin", f"https://me:{new()}@host/a")
    with tarfile.open(release_project.bundle(project, "--cache", "cache")) as archive:
        files = {
            entry.name: archive.extractfile(entry).read().decode() for entry in archive if entry.isfile()
        }
    assert [name.partition("/cache/")[2] for name in files if "/cache/" in name] == ["triton/kernel.json"]
    assert_unmarked("".join(files.values()), "the bundle")
