"""The import rules that import-linter cannot hold, and proof that it holds the others."""

import shutil
import subprocess
import sys
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent


def test_import_linter_refuses_a_wrong_import(tmp_path):
    module, imported = "compiler/launchspec/base/yaml_tree.py", "launchspec.pipeline.render.output"
    for folder in "compiler", "runtime":
        shutil.copytree(REPO / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    with open(tmp_path / module, "a") as stream:
        stream.write(f"\ndef late():\n    import {imported}\n")
    done = subprocess.run(
        [Path(sys.executable).with_name("lint-imports"), "--no-cache", "--config", REPO / "pyproject.toml"],
        cwd=tmp_path,
        env={"PYTHONPATH": "compiler:runtime", "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert module.partition("/")[2].removesuffix(".py").replace("/", ".") in done.stdout


def test_the_runtime_imports_with_the_standard_library_alone():
    code = """
import importlib, pkgutil, launchspec_runtime
for module in pkgutil.walk_packages(launchspec_runtime.__path__, "launchspec_runtime."):
    importlib.import_module(module.name)
launchspec_runtime.plugin.register()
"""
    done = subprocess.run(
        [sys.executable, "-S", "-c", code], cwd=REPO / "runtime", env={}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


def loaded_by(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], cwd=REPO, text=True).split()


def test_a_check_loads_nothing_that_it_does_not_need():
    loaded = loaded_by("from launchspec.cli.main import main; main(['generate', '--check'])")
    beside = (f"launchspec.{name}" for name in ("importer", "scan", "edit", "bundle", "trace", "diff"))
    assert "launchspec.pipeline.compile" in loaded
    assert {"torch", "triton", "numpy", "ruamel.yaml", *beside}.isdisjoint(loaded)


def test_the_facade_loads_nothing_until_it_is_used():
    assert {"yaml", "launchspec.pipeline.compile"}.isdisjoint(loaded_by("import launchspec"))
    assert "launchspec.pipeline.compile" in loaded_by("from launchspec import compile_project")
