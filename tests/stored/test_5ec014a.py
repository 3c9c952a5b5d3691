"""Files that release 5ec014a wrote, which every later release must open. Never write them again.

That release ran `lock`, `record --start-cache`, `generate` and `bundle --oci` on one launch, against the mock
hub, the test registry and the stand-in vLLM of tests/support.
"""

import ast
import json
import logging
import re
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from launchspec_runtime.cache_layout import OPTIONAL_PARTS
from launchspec_runtime.startup import apply_start_cache, cache_archive, portable_cache, recorded
from launchspec_runtime.warmup.table import read_table
from release_project import edit, generate

STORED = Path(__file__).with_name("5ec014a")
START_CACHE = STORED / "generated/cache/qwen.zip"
COMMIT = "8d9e0d231c1a11ab27b74c9d6a3651df7f86a0d4"
DIGEST = "sha256:72f21b3bc2fa39c65e545493d15b6419c571405c67ca2a0c090e9800f8a59eb7"
VERIFIED = "verified 83 files of prod 1.0, commit 1a4192b6c223\nnot signed\n"


@pytest.fixture
def stored(project, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: pytest.fail(f"connected to {address}"))
    shutil.copytree(STORED, project.root, dirs_exist_ok=True)
    return project


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_the_lock_is_complete(stored):
    result = stored.run("lock", "--check")
    assert (result.code, result.err) == (0, "")
    assert "2 references" in result.out


def test_the_lock_gives_the_same_pinned_bytes(stored):
    """`cache` now sets more variables, and nothing else differs."""
    added = re.compile(rf"^.*\b({'|'.join(OPTIONAL_PARTS)})\b.*\n".encode(), re.MULTILINE)
    generate(stored, "--strict", "--out", "again")
    expected = contents(STORED / "generated")
    del expected["cache/qwen.zip"]
    assert {path: added.sub(b"", text) for path, text in contents(stored.root / "again").items()} == expected
    compose = stored.read("again/launch/qwen.compose.yaml")
    assert COMMIT in compose and f"@{DIGEST}" in compose


def test_the_checks_read_the_locked_model_files(stored):
    edit(stored, "specs/qwen.yaml", "max-model-len: 80", "max-model-len: 50000")
    result = stored.run("generate")
    assert result.code == 2 and "40960" in result.err.replace(",", "")


@pytest.mark.parametrize("name", ["oci", "oci:1.0"])
def test_the_layout_verifies(stored, name):
    assert stored.run("verify", name)[:2] == (0, VERIFIED)


def test_the_layout_unpacks_whole(stored):
    assert stored.run("verify", "oci", "--unpack", "unpacked").code == 0
    assert stored.run("verify", "unpacked")[:2] == (0, VERIFIED)
    unpacked = contents(stored.root / "unpacked")
    for path in "cache/qwen.zip", "launch/qwen.sh", "launch/qwen.compose.yaml", "warmup/qwen.json":
        assert unpacked[path] == (STORED / "generated" / path).read_bytes()


def test_the_layout_means_what_its_specs_mean_today(stored):
    def diff():
        assert stored.run("bundle", "--oci", "today", "--allow-dirty").code == 0
        result = stored.run("diff", "oci", "today")
        assert result.code == 0, result.err
        return result.out

    generate(stored)
    (line,) = (line for line in diff().splitlines() if "qwen" in line)
    assert "with no change of settings" in line
    edit(stored, "specs/qwen.yaml", "max-model-len: 80", "max-model-len: 90")
    generate(stored)
    assert "serve.max-model-len: 80 -> 90" in diff()


@pytest.mark.parametrize("bundled", [True, False], ids=["bundled runtime", "installed runtime"])
def test_the_early_start_runs_where_todays_launchspec_is_installed(stored, repo, bundled):
    """Python runs the installed .pth file even when a bundle's older runtime comes first on the path."""
    assert stored.run("verify", "oci", "--unpack", "unpacked").code == 0
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", stored.root / "venv"], check=True)
    (packages,) = stored.root.glob("venv/lib/*/site-packages")
    shutil.copy(repo / "runtime/launchspec_runtime.pth", packages)
    (packages / "launchspec_runtime").symlink_to(repo / "runtime/launchspec_runtime")
    env = {"LAUNCHSPEC_CACHE": str(stored.root / "cache"), "LAUNCHSPEC_EARLY_IMPORTS": "0"}
    env |= {"PYTHONPATH": str(stored.root / "unpacked/runtime")} if bundled else {}
    command = [stored.root / "venv/bin/python", "-B", stored.write("vllm", ""), "serve"]
    done = subprocess.run(
        command, env=env | {"LAUNCHSPEC_CACHE_BYTECODE": "0"}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert (stored.root / "cache/triton").is_dir()


def test_the_runtime_reads_the_recorded_table(monkeypatch):
    path = STORED / "generated/warmup/qwen.json"
    monkeypatch.setattr(recorded, "version_of", {"vllm": "0.25.0"}.get)
    table = read_table(path)
    assert [len(group.cases) for group in table.groups] == [1, 3, 1]
    assert recorded.of_tables([table]) == [json.loads(path.read_text())["recorded"]]


def test_the_runtime_unpacks_the_start_cache_whole(tmp_path, monkeypatch, caplog):
    with zipfile.ZipFile(START_CACHE) as archive:
        packed = {name: archive.read(name) for name in archive.namelist()}
    note = json.loads(packed.pop("launchspec.json"))
    monkeypatch.setattr(cache_archive, "versions", lambda: note["versions"])
    monkeypatch.setattr(recorded, "card", lambda: note["card"])
    monkeypatch.setattr(portable_cache, "compile_key", lambda config: note["key"])
    monkeypatch.setenv("LAUNCHSPEC_START_CACHE", str(START_CACHE))
    monkeypatch.setenv("LAUNCHSPEC_CACHE", str(tmp_path))
    with caplog.at_level(logging.INFO):
        apply_start_cache.unpack_for(None)
    assert caplog.messages == [f"launchspec: the start cache {START_CACHE} is in use"]

    shutil.rmtree(tmp_path / ".unpacked")
    old, new = note["folder"].encode(), bytes(tmp_path)
    assert len(packed) == 41
    assert contents(tmp_path) == {name: content.replace(old, new) for name, content in packed.items()}
    graphs = tmp_path / "vllm/torch_compile_cache/key/vllm_compile_cache.py"
    assert ast.literal_eval(graphs.read_text()) == {0: ("artifact", str(graphs))}


def test_the_compile_keys_digests_are_made_in_the_same_way():
    with zipfile.ZipFile(START_CACHE) as archive:
        key = json.loads(archive.read("launchspec.json"))["key"]
    assert key == {"VLLM_FUSE": recorded.digest(None), "the arguments or the model": recorded.digest("80")}
