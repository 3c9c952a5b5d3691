"""launchspec as people get it: a clone, a wheel, a git URL and a pre-commit hook. These install packages."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "test"), ("EMAIL", "test@example.com"))
}


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GIT_", "MAKE", "PYTHON", "GITHUB_"))
    }
    env |= IDENTITY | {"PRE_COMMIT_HOME": str(tmp_path_factory.mktemp("pre-commit")), "PY": sys.executable}

    def run(script, folder, code=0):
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=folder,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == code, done.stdout
        return done.stdout

    return run


@pytest.fixture(scope="module")
def origin(repo, shell, tmp_path_factory):
    """A repository with the files of the working tree."""
    folder = tmp_path_factory.mktemp("origin") / "launchspec"
    shutil.copytree(
        repo,
        folder,
        symlinks=True,
        ignore=shutil.ignore_patterns(".git", ".venv*", ".*_cache", "build", "__pycache__"),
    )
    shell("git init -q && git add . && git commit -qm snapshot", folder)
    return folder


def test_from_a_clone_to_a_drift_that_explains_itself(origin, shell, tmp_path):
    shell(
        f"git clone -q {origin} . && rm -r generated && make generate PYTHON=$PY && git diff --exit-code",
        tmp_path,
    )
    assert len(list(tmp_path.glob("generated/launch/D-kv6-*.env"))) == 6
    spec = tmp_path / "specs/k1/k1.yaml"
    spec.write_text(spec.read_text().replace("default: 4", "default: 2"))
    output = shell("make check", tmp_path, code=2)
    assert output.count("+K1_INDEXER_FACTOR=${K1_INDEXER_FACTOR-2}") == 6
    assert "(from specs/k1/k1.yaml:" in output
    assert "run `make generate`" in output
    assert "out of date" in shell("$PY -m pre_commit install && git commit -qam drift", tmp_path, code=1)
    shell("make generate && git commit -qam regenerated", tmp_path)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_outside_the_checkout(origin, shell, tmp_path, route):
    # `build` makes the wheel from the source archive, so this covers both.
    build = f"$PY -m build --no-isolation --outdir dist {origin}" if route == "wheel" else ":"
    package = "dist/*.whl" if route == "wheel" else f"git+file://{origin}"
    shell(
        f"{build}; $PY -m venv --without-pip env; $PY -m pip --python env/bin/python install -q {package}",
        tmp_path,
    )
    output = shell(
        'PATH="$PWD/env/bin:$PATH"; mkdir new; cd new; git init -q; launchspec init && launchspec generate\n'
        "$PY -m pre_commit install; git add .; git commit -m first\n"
        f"launchspec generate --check --specs {origin}/specs --out {origin}/generated",
        tmp_path,
    )
    assert "2 files written" in output
    assert "Passed" in output
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch*"))
    # The installed runtime acts before the server's first line.
    shell("touch vllm; LAUNCHSPEC_CACHE=$PWD/kept env/bin/python vllm serve m", tmp_path)
    assert (tmp_path / "kept/triton").is_dir()
    missing = shell(f"env/bin/launchspec trace report {tmp_path}", tmp_path, code=2)
    assert len(missing.splitlines()) == 1
    assert "launchspec[trace]" in missing


def test_the_hooks_in_another_repository(origin, shell, project):
    revision = shell("git rev-parse HEAD", origin).strip()
    config = f"repos: [{{repo: {origin}, rev: {revision}, hooks: [{{id: launchspec-check}}]}}]"
    project.write(".pre-commit-config.yaml", config)
    project.generate("{kind: launch, name: a, vars: {A: 1}}")
    shell("git init -q; $PY -m pre_commit install; git add .; git commit -qm fine", project.root)
    project.write("specs/a.yaml", "{kind: launch, name: a, vars: {A: 2}}")
    assert "+A=2" in shell("git commit -qam drift", project.root, code=1)
    # What counts is the commit, not the working tree.
    project.run("generate")
    assert "+A=2" in shell("git add specs; git commit -qm half", project.root, code=1)
    project.write(".pre-commit-config.yaml", config.replace("-check", "-generate"))
    project.write("specs/a.yaml", "{kind: launch, name: a, vars: {A: 3}}")
    assert "wrote generated/launch/a.env" in shell("git commit -qam again", project.root, code=1)
    shell("git commit -qam again", project.root)
    project.write(".pre-commit-config.yaml", config.replace("-check", "-lint"))
    project.write("start", "#!/bin/sh\nvllm serve m --max-modle-len 1\n")
    assert "start:2:14" in shell("git add .; git commit -qm slip", project.root, code=1)
    shell("git mv start notes.txt; sed -i 1d notes.txt; git commit -qam prose", project.root)
