import contextlib
import io
import json
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import public_files
from launchspec.cli.main import main

pytest_plugins = ["skip_rule"]

REPO = Path(__file__).resolve().parent.parent

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    """A scratch folder in which commands run."""

    def __init__(self, root):
        self.root = root

    def write(self, path, text):
        """Text is dedented; bytes are written as they are."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return file

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def run(self, *argv):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.chdir(self.root), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                code = main([str(word) for word in argv])
            except SystemExit as stop:
                code = stop.code
        return Result(code, out.getvalue(), err.getvalue())

    def generate(self, spec, *options):
        """Generate from one spec file, which must be valid."""
        self.write("specs/a.yaml", spec)
        result = self.run("generate", *options)
        assert result.code == 0, result.err
        return result

    def refuse(self, spec, *options):
        """The errors that one spec file gets."""
        self.write("specs/a.yaml", spec)
        result = self.run("generate", *options)
        assert result.code == 2, result.out
        return result.err


@pytest.fixture(autouse=True)
def _outside_ci_and_make(monkeypatch):
    for name in "GITHUB_ACTIONS", "MAKELEVEL", "MAKEFLAGS", "PRE_COMMIT", "GIT_INDEX_FILE":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    """Makes a project for a run that several tests read."""
    return lambda: Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def repo():
    return REPO


@pytest.fixture(scope="session")
def shared_data():
    """The folder of other people's files. tests/support/public_files.tsv lists each one that a test reads."""
    return public_files.folder() or pytest.skip("other people's files are absent: run `make public-files`")


@pytest.fixture(scope="session")
def shared_starts():
    """Reported failures and measured starts. They have no public address, so nothing downloads them."""
    return (
        public_files.STARTS if public_files.STARTS.is_dir() else pytest.skip("the reported starts are absent")
    )


def pytest_collection_modifyitems(items):
    on_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if on_gpu and not _has_gpu():
        for item in on_gpu:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA GPU"))


def _has_gpu():
    try:
        import torch
    except ImportError:
        return False
    return torch.cuda.device_count() > 0
