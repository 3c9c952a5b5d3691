"""The import rules, read from the source so that lazy imports count too."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parent.parent
HEAVY = {"torch", "triton", "vllm", "fla", "transformers"}
SIDE_PACKAGES = {"importing", "editing", "bundles", "analysis", "diffing", "commands"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def modules(root):
    """Each module's top folder, path and imports."""
    found = [
        (path.relative_to(root).parts[0], path, set(imports(path))) for path in sorted(root.rglob("*.py"))
    ]
    assert len(found) > 10
    return found


@pytest.fixture(scope="module")
def compiler():
    return modules(REPO / "compiler/launchspec")


def offenders(found, is_bad):
    return [
        (str(path.relative_to(REPO)), name)
        for part, path, names in found
        for name in names
        if is_bad(part, name.split("."))
    ]


def test_the_compiler_imports_no_gpu_stack(compiler):
    # The catalog's probe is a program of its own, which runs under the Python that has vLLM.
    own = [module for module in compiler if module[1].parent.name != "probe"]
    assert offenders(own, lambda _, name: name[0] in HEAVY) == []


def test_only_commands_know_the_runtime(compiler):
    assert (
        offenders(compiler, lambda part, name: name[0] == "launchspec_runtime" and part != "commands") == []
    )


def test_the_pipeline_imports_no_side_package(compiler):
    pipeline = [module for module in compiler if module[0] not in {*SIDE_PACKAGES, "__main__.py"}]
    assert offenders(pipeline, lambda _, name: name[0] == "launchspec" and name[1] in SIDE_PACKAGES) == []


def test_the_runtime_never_imports_the_compiler():
    assert (
        offenders(modules(REPO / "runtime/launchspec_runtime"), lambda _, name: name[0] == "launchspec") == []
    )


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


def test_a_check_loads_nothing_that_it_does_not_need():
    code = "import sys; from launchspec.commands.cli import main; main(['generate', '--check'])\n"
    code += "print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=REPO, capture_output=True, text=True
    ).stdout.split()
    unwanted = {*HEAVY, "numpy", "jsonschema"}
    unwanted |= {f"launchspec.{name}" for name in SIDE_PACKAGES - {"commands"}}
    assert "launchspec.pipeline" in loaded
    assert unwanted.isdisjoint(loaded)
