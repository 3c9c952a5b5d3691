"""The import rules that import-linter cannot hold, and proof that it holds the others."""

import ast
import graphlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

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


def test_no_modules_import_one_another_in_a_cycle():
    graph = grimp.build_graph("launchspec", "launchspec_runtime", cache_dir=None)
    # The package itself loads the Python API on first use, and modules import it for `__version__`.
    imports = {
        module: graph.find_modules_directly_imported_by(module) - {"launchspec"} for module in graph.modules
    }
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_no_module_is_private_or_imports_a_private_name():
    found = []
    for path in *REPO.glob("compiler/**/*.py"), *REPO.glob("runtime/**/*.py"):
        names = list(path.relative_to(REPO).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("launchspec")):
                names += [alias.name for alias in node.names]
        found += [(path.name, name) for name in names if name.startswith("_") and not name.startswith("__")]
    # Generated launch files put this folder on PYTHONPATH, so it keeps its name.
    assert found == [("sitecustomize.py", "_site")]


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_paths_that_contributors_are_given_exist(page):
    roots = "", "compiler/launchspec", "runtime/launchspec_runtime"
    paths = re.findall(r"`((?!\.\.|build/)[\w.-]+/[\w./-]*)`", (REPO / page).read_text())
    assert len(paths) > 20
    absent = [path for path in paths if not any((REPO / root / path).exists() for root in roots)]
    assert [path for path in absent if "NAME" not in path] == []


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
