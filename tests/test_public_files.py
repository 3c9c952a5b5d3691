"""The list of public files against the tests that read them, and its script against local addresses."""

import ast
import functools
import hashlib
import http.server
import os
import re
import subprocess
import sys
import threading
from fnmatch import fnmatch
from pathlib import Path

import pytest

import public_files

ROWS = public_files.read_list()


def pattern_of(node):
    """The glob that `shared_data / "a" / f"{b}.csv"` stands for, or None for any other expression."""
    match node:
        case ast.Name(id="shared_data"):
            return Path()
        case ast.BinOp(op=ast.Div()) if (start := pattern_of(node.left)) is not None:
            pieces = node.right.values if isinstance(node.right, ast.JoinedStr) else [node.right]
            return start / "".join(one.value if isinstance(one, ast.Constant) else "*" for one in pieces)
    return None


def patterns_in(node):
    if isinstance(node, ast.BinOp) and (pattern := pattern_of(node)):
        return {str(pattern)}
    return {pattern for child in ast.iter_child_nodes(node) for pattern in patterns_in(child)}


@pytest.fixture(scope="module")
def patterns(repo):
    """Every file or folder that a test names under `shared_data`."""
    texts = (path.read_text() for path in (repo / "tests").rglob("*.py") if path != Path(__file__))
    return {pattern for text in texts if "shared_data" in text for pattern in patterns_in(ast.parse(text))}


def covers(pattern, path):
    return fnmatch(path, pattern) or fnmatch(path, f"{pattern}/*")


def test_the_list_and_the_tests_name_the_same_places(patterns):
    paths = [row["path"] for row in ROWS]
    assert [one for one in patterns if not any(covers(one, path) for path in paths)] == [], "not listed"
    assert [path for path in paths if not any(covers(one, path) for one in patterns)] == [], "never read"


def test_the_list_has_each_file_that_tests_read_and_its_sum(patterns, shared_data):
    found = {
        str(file.relative_to(shared_data)): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in shared_data.rglob("*")
        if file.is_file()
        and file.name not in ("SOURCES.tsv", "SCRIPTS.tsv", "README.md")
        and any(covers(pattern, str(file.relative_to(shared_data))) for pattern in patterns)
    }
    assert found == {row["path"]: row["sha256"] for row in ROWS}


def test_each_file_has_a_licence_and_an_address_at_a_commit():
    for row in ROWS:
        assert re.fullmatch(r"https://.+/[0-9a-f]{40}/.+", row["address"]), row["path"]
        assert row["licence"], row["path"]


def test_the_shared_folder_comes_before_the_downloaded_one(tmp_path, monkeypatch):
    for name in "SHARED", "DOWNLOADED":
        monkeypatch.setattr(public_files, name, tmp_path / name)
    assert public_files.folder() is None
    for name in "DOWNLOADED", "SHARED":
        (tmp_path / name).mkdir()
        assert public_files.folder() == tmp_path / name


@pytest.fixture
def download(project):
    """Runs the script on a list of paths and their expected bytes, against a server of the folder `site`."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=project.root / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def run(files):
            rows = (
                f"{path}\thttp://127.0.0.1:{server.server_port}/{path}\t{hashlib.sha256(data).hexdigest()}\n"
                for path, data in files.items()
            )
            project.write("list.tsv", "path\taddress\tsha256\n" + "".join(rows))
            return subprocess.run(
                [sys.executable, "-S", public_files.__file__, "--list", "list.tsv", "--out", "out"],
                cwd=project.root,
                env=os.environ | {"no_proxy": "*"},
                capture_output=True,
                text=True,
            )

        yield run
        server.shutdown()


def test_a_second_run_downloads_only_what_is_damaged(project, download):
    files = {"a/kept.env": b"A=1\r\n", "a/b/damaged.env": b"B=2\n"}
    for path, data in files.items():
        project.write(f"site/{path}", data)
    assert download(files).stdout == "2 of 2 files are in out\n"
    (project.root / "site/a/kept.env").unlink()
    project.write("out/a/b/damaged.env", "B=")
    assert download(files).returncode == 0
    assert {path: project.read(f"out/{path}").encode() for path in files} == files


def test_a_changed_or_missing_file_is_named_and_not_written(project, download):
    project.write("site/changed", b"new")
    project.write("site/good", b"good")
    done = download({"changed": b"old", "missing": b"gone", "good": b"good"})
    assert done.returncode == 1
    assert re.fullmatch(r"changed: .*sha256.*\nmissing: .*404.*\n", done.stderr)
    assert os.listdir(project.root / "out") == ["good"]


def test_with_nothing_downloaded_there_is_no_folder_and_tests_still_skip(project, download):
    assert download({"missing": b"gone"}).returncode == 1
    assert not (project.root / "out").exists()
