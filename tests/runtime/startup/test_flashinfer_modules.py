"""A module that FlashInfer built is reused after unpacking. The builds are real: ninja and the C compiler."""

import ctypes
import os
import subprocess
import sys

import pytest

from launchspec_runtime.startup import cache_archive, flashinfer_modules

pytestmark = pytest.mark.slow

# Like FlashInfer's: absolute paths, and headers that ninja learns of from the compiler.
RULES = """\
rule compile
  command = cc -fPIC {flags} -MMD -MF $out.d -I{package} -c $in -o $out
  depfile = $out.d
  deps = gcc
rule link
  command = cc -shared $in -o $out
build {folder}/m.cuda.o: compile {base}/generated/m.c
build {folder}/m.so: link {folder}/m.cuda.o
default {folder}/m.so
"""


@pytest.fixture
def build(project, monkeypatch):
    """From a cache folder to whether ninja ran there, and what the module then returns."""
    monkeypatch.setenv("PATH", os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    package, copies = project.write("package/m.h", "#define N 1\n").parent, []

    def run(name, flags="-DM=0"):
        base, ran = project.root / name, []
        monkeypatch.setenv("FLASHINFER_WORKSPACE_BASE", str(base))
        if not (base / "generated/m.c").exists():
            project.write(f"{name}/generated/m.c", '#include "m.h"\nint f(void) { return N + M; }\n')
        rules = RULES.format(base=base, folder=base / "m", package=package, flags=flags)

        def run_ninja(folder, file, verbose):
            ran.append(subprocess.run(["ninja", "-C", folder, "-f", file], check=True))

        flashinfer_modules._build_if_changed(
            run_ninja, base / "m", project.write(f"{name}/m/build.ninja", rules), False
        )
        copies.append(project.write(f"{len(copies)}.so", (base / "m/m.so").read_bytes()))
        return bool(ran), ctypes.CDLL(copies[-1]).f()

    assert run("old") == (True, 1)
    with open(project.root / "c.zip", "wb") as stream:
        cache_archive.pack(project.root / "old", stream, {"versions": cache_archive.versions()})
    cache_archive.unpack(str(project.root / "c.zip"), str(project.root / "new"))
    return run


def test_it_is_reused_at_another_path_and_with_other_times(project, build):
    os.utime(project.root / "package/m.h", (2**32, 2**32))
    assert build("new") == (False, 1)
    assert not (project.root / "new/m/m.cuda.o").exists()


@pytest.mark.parametrize(
    ("path", "text", "result"),
    [
        ("package/m.h", "#define N 2\n", 2),
        ("new/generated/m.c", "int f(void) { return 3; }\n", 3),
        ("new/m/m.so", "cut sho", 1),
        ("new/m/launchspec-built.json", "[", 1),
    ],
)
def test_a_changed_file_is_built_again_once(project, build, path, text, result):
    os.utime(project.write(path, text), (1, 1))
    assert [build("new"), build("new")] == [(True, result), (False, result)]


def test_changed_flags_are_built_again(build):
    assert build("new", "-DM=4") == (True, 5)
