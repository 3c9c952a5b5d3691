"""The scans that importing transformers runs are kept, until the files that they read change."""

import importlib.metadata
import sys
from types import SimpleNamespace

import pytest

from launchspec_runtime.startup import package_scans


@pytest.fixture(autouse=True)
def cache(project, monkeypatch):
    monkeypatch.setenv("LAUNCHSPEC_CACHE", str(project.root / "cache"))


def test_packages_are_scanned_again_after_an_install_or_damage(project, monkeypatch):
    def install(name):
        project.write(f"site/{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n")
        project.write(f"site/{name}-1.dist-info/top_level.txt", f"{name}_module\n")

    def scan():
        calls = []
        real = importlib.metadata.packages_distributions
        return sorted(package_scans._scan_packages(lambda: calls.append(1) or real())), len(calls)

    install("a")
    monkeypatch.setattr(sys, "path", [str(project.root / "site"), *(p for p in sys.path if "site-" not in p)])
    first = scan()[0]
    assert ("a_module" in first, scan()) == (True, (first, 0))
    install("b")
    assert scan() == (second := sorted([*first, "b_module"]), 1)
    for path in (project.root / "cache/scans").iterdir():
        path.write_bytes(b"\x80damaged")
    assert [scan(), scan()] == [(second, 1), (second, 0)]


def test_models_are_scanned_again_after_one_is_added_or_patched(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", SimpleNamespace(__version__="5"))
    scans = []

    def scans_after(path, text, **options):
        project.write(f"transformers/models/{path}", text)
        package_scans._sources_in.cache_clear()
        folder = project.root / "transformers/models"
        return package_scans._scan_models(lambda *_, **__: scans.append(1) or len(scans), folder, **options)

    assert scans_after("a/model.py", "1") == scans_after("a/__pycache__/model.pyc", "") == 1
    assert scans_after("a/model.py", "1", prefix="models") == 2
    assert scans_after("a/model.py", "12") == 3
    assert scans_after("b/model.py", "") == 4
