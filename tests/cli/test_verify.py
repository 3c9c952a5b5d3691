import hashlib
import json
import os
from importlib import metadata

import pytest

from launchspec.bundle.contents import File
from launchspec.bundle.pack import pack
from launchspec.bundle.read import read_folder
from release_project import bundle, commit, edit, isolate_git, shell, start, unpack


@pytest.fixture
def release(project, monkeypatch):
    isolate_git(monkeypatch)
    return start(project)


@pytest.fixture
def top(release):
    return unpack(bundle(release), release.root / "opt")


def findings(project, *argv):
    result = project.run("verify", *argv, "--format", "json")
    assert result.code == (1 if result.json["findings"] else 0)
    return [(finding["state"], finding["path"]) for finding in result.json["findings"]]


def rewrite_manifest(top, **fields):
    """Along with its line in SHA256SUMS."""
    old = (top / "manifest.json").read_bytes()
    new = json.dumps(json.loads(old) | fields).encode()
    (top / "manifest.json").write_bytes(new)
    digests = (hashlib.sha256(content).hexdigest() for content in (old, new))
    (top / "SHA256SUMS").write_text((top / "SHA256SUMS").read_text().replace(*digests))


def test_an_archive_its_folder_and_the_folder_around_that_all_verify(release, top):
    (report,) = {release.run("verify", path) for path in ("b.tar.gz", top, top.parent)}
    total = sum(path.is_file() for path in top.rglob("*"))
    assert report.code == 0
    assert report.out.startswith(f"verified {total} files of prod 1.0, commit ")
    assert report.out.endswith("\nnot signed\n")


@pytest.mark.parametrize(
    "tar", [("-C", "opt", "."), ("-C", "opt/prod-1.0", "."), ("--format=pax", "-C", "opt", ".")]
)
def test_changed_missing_and_extra_files_are_named_in_a_folder_and_in_an_archive(release, top, tar):
    (top / "launch/plain.env").write_text("A=1\n")
    (top / "warmup/short.json").unlink()
    (top / "fla/cuda-sm90/qwen/.hidden").touch()
    shell(release.root, "tar", "-czf", "again.tar.gz", *tar)
    expected = [
        ("changed", "launch/plain.env"),
        ("missing", "warmup/short.json"),
        ("extra", "fla/cuda-sm90/qwen/.hidden"),
    ]
    assert findings(release, top) == findings(release, "again.tar.gz") == expected
    assert "missing: warmup/short.json\n" in release.run("verify", top).out


@pytest.mark.parametrize("name", ["manifest.json", "SHA256SUMS"])
def test_the_manifest_and_the_sums_check_each_other(release, top, name):
    (top / name).write_text((top / name).read_text().replace("plain", "plane"))
    assert findings(release, top) == [("changed", name)]
    (top / name).unlink()
    assert findings(release, top) == [("missing", name)]


def test_links_and_pipes_in_a_folder_are_never_opened(release, top):
    (top / "launch/plain.env").unlink()
    (top / "launch/plain.env").symlink_to(release.root / "generated/launch/plain.env")
    (top / "loop").symlink_to(".")
    os.mkfifo(top / "pipe")
    assert findings(release, top) == [("changed", "launch/plain.env"), ("extra", "loop"), ("extra", "pipe")]


def test_changed_line_ends_are_named_as_such(release, top):
    file = top / "launch/plain.env"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert "changed: launch/plain.env: only its line ends differ (CRLF)" in release.run("verify", top).out


def test_a_script_must_stay_executable(release, top):
    files = json.loads((top / "manifest.json").read_text())["files"]
    files["launch/plain.env"]["executable"] = True
    rewrite_manifest(top, files=files)
    assert "it is no longer executable" in release.run("verify", top).out
    (top / "launch/plain.env").chmod(0o700)
    assert findings(release, top) == []


def test_bytecode_in_an_archive_is_extra(release, top):
    cached = "runtime/launchspec_runtime/__pycache__/worker.cpython-312.pyc"
    with open(release.root / "again.tar.gz", "wb") as stream:
        pack(stream, "top", read_folder(str(top))[0] | {cached: File(b"")}, 1)
    assert findings(release, "again.tar.gz") == [("extra", cached)]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"format": 2}, "is a bundle of format 2, and this launchspec reads format 1"),
        ({"launches": {"a": 1}}, "not one that launchspec writes"),
        ({"commit_time": 10**30}, "not one that launchspec writes"),
        ({"files": {"../x": {"sha256": "0" * 64, "executable": False}}}, "lists the path ../x"),
    ],
)
def test_a_manifest_that_cannot_be_used_is_refused(release, top, fields, words):
    rewrite_manifest(top, **fields)
    result = release.run("verify", top)
    assert result.code == 2
    assert words in result.err


def test_what_is_no_bundle(release):
    assert "generated is not a bundle" in release.run("verify", "generated").err
    assert "absent.tar.gz: No such file" in release.run("verify", "absent.tar.gz").err


def pin_to_this_host(release, device):
    edit(release, "specs/tables.yaml", "cuda:sm90", device)
    edit(release, "specs/tables.yaml", "3.6.0", metadata.version("triton").partition("+")[0])
    edit(release, "specs/tables.yaml", "0.5.2", metadata.version("fla-core"))
    edit(release, "specs/a.yaml", "vllm: 0.25.0\n", "")


@pytest.mark.torch
def test_the_packages_of_this_host(release):
    pin_to_this_host(release, "any")
    commit(release)
    result = release.run("verify", bundle(release), "--host")
    assert result.code == 0
    assert f"this host matches: FLA {metadata.version('fla-core')}, Triton " in result.out


@pytest.mark.torch
def test_a_host_that_does_not_match(release):
    pin_to_this_host(release, "cuda:sm1")
    edit(release, "specs/tables.yaml", "triton: ", "triton: 1.")
    commit(release)
    archive = bundle(release)
    result = release.run("verify", archive, "--host")
    assert result.code == 1
    assert f", and this host has {metadata.version('triton')}\n" in result.out
    assert "host: pinned needs the device class cuda:sm1, and this host has " in result.out
    assert findings(release, archive) == findings(release, archive, "--launch", "plain") == []
    assert 'did you mean "plain"?' in release.run("verify", archive, "--launch", "plan").err


@pytest.mark.gpu
def test_the_gpu_of_this_host(release):
    import torch

    device = "cuda:sm{}{}".format(*torch.cuda.get_device_capability())
    pin_to_this_host(release, device)
    commit(release)
    result = release.run("verify", bundle(release), "--host", "--format", "json")
    assert (result.code, result.json["host"]["device"]) == (0, device)
