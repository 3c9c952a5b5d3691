"""Which files are read ahead, in which order, and within how much memory."""

import ctypes
import json
import mmap
import os
import random
import subprocess
import sys

import pytest

from launchspec_runtime.startup import arguments, background, read_ahead
from launchspec_runtime.startup.spare_memory import spare_bytes

GIB = 2**30


def files(*words):
    return [path.name for path in read_ahead.checkpoint_files(arguments.read(["serve", *map(str, words)]))]


def write_shards(project, folder, *names):
    for name in names:
        project.write(f"{folder}/{name}", bytes(100))
    index = {"weight_map": {f"w{number}": name for number, name in enumerate(names * 2)}}
    return project.write(f"{folder}/model.safetensors.index.json", json.dumps(index)).parent


def test_it_lists_the_indexed_shards_by_their_numbers_and_follows_the_load_format(project):
    model = write_shards(project, "m", "m-10.safetensors", "m-2.safetensors")
    project.write("m/unlisted.safetensors", "")
    assert files(model) == ["m-2.safetensors", "m-10.safetensors"]
    project.write("m/consolidated.safetensors", "")
    assert files(model) == ["consolidated.safetensors"]
    assert files(model, "--load_format=hf") == ["m-2.safetensors", "m-10.safetensors"]


@pytest.mark.torch
def test_a_hub_model_is_found_in_its_cache_at_its_revision(project):
    write_shards(project, f"hub/models--org--m/snapshots/{'a' * 40}", "new.safetensors")
    write_shards(project, f"hub/models--org--m/snapshots/{'b' * 40}", "old.safetensors")
    project.write("hub/models--org--m/refs/main", b"a" * 40)
    cached = "--download-dir", project.root / "hub"
    assert files("org/m", *cached) == ["new.safetensors"]
    assert files("org/m", *cached, "--revision", "b" * 40) == ["old.safetensors"]
    assert files("org/other", *cached) == []


def test_the_pieces_cover_the_first_bytes_once_and_in_order(project, monkeypatch):
    monkeypatch.setattr(read_ahead, "_PIECE_BYTES", 7)
    rng = random.Random(0)
    for _ in range(50):
        paths = [project.write(f"{name}", bytes(rng.randrange(30))) for name in "abc"]
        most = rng.randrange(-5, 100)
        every = [(path, at) for path in paths for at in range(path.stat().st_size)]
        pieces = read_ahead.pieces(paths, most)
        assert [(path, at + i) for path, at, size in pieces for i in range(size)] == every[: max(0, most)]


@pytest.mark.parametrize(
    ("words", "reads"),
    [
        ("m -tp 2", True),
        ("m --load-format dummy", False),
        ("m --load-format fastsafetensors", False),
        ("m -pp 2 --nnodes 2", False),
        ("m -dp 2 -dpl 0", False),
    ],
)
def test_nothing_is_read_that_this_machine_does_not_load(monkeypatch, words, reads):
    started = []
    monkeypatch.setattr(background, "run_module", lambda *words: started.append(words))
    read_ahead.start(arguments.read(f"vllm serve {words} --api-key secret".split()))
    assert (bool(started), "secret" in str(started)) == (reads, False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's page cache")
def test_the_file_is_in_the_page_cache_afterwards_unless_memory_is_short(project):
    path = project.write("m/model.safetensors", bytes(2**22))

    def is_cached_after(reserved):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            words = json.dumps({"model": str(path.parent)}), str(reserved), str(os.getpid())
            if reserved is not None:
                subprocess.run([sys.executable, "-m", read_ahead.__name__, *words], check=True)
            mapped = (ctypes.c_char * 2**22).from_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
            pages = ctypes.create_string_buffer(2**22 // mmap.PAGESIZE)
            assert ctypes.CDLL(None).mincore(mapped, ctypes.c_size_t(2**22), pages) == 0
            return all(page & 1 for page in pages.raw)

    if is_cached_after(None):
        pytest.skip("this file system keeps its files in memory")
    assert [is_cached_after(2**60), is_cached_after(0)] == [False, True]


@pytest.mark.parametrize(
    ("cgroup", "written", "gib"),
    [
        ("0::/", {"memory.max": "max"}, 100),
        ("0::/", {"memory.max": 32 * GIB}, 29),
        ("0::/pod/one", {"pod/one/memory.max": "max", "pod/memory.high": 16 * GIB}, 13),
        ("0::/the/hosts/name", {"memory.max": 8 * GIB}, 5),
        ("5:cpu:/a\n4:memory:/job", {"memory/job/memory.limit_in_bytes": 8 * GIB}, 7),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63}, 100),
    ],
)
def test_spare_memory_is_the_least_that_the_host_and_each_cgroup_leave(project, cgroup, written, gib):
    project.write("proc/meminfo", f"MemTotal: 1 kB\nMemAvailable: {100 * 2**20} kB\n")
    project.write("proc/self/cgroup", f"{cgroup}\n")
    for name, value in written.items():
        folder = project.write(f"sys/fs/cgroup/{name}", f"{value}\n").parent
        (folder / "memory.stat").write_text(f"anon {2 * GIB}\nfile {9 * GIB}\nshmem {GIB}\ntotal_rss {GIB}\n")
    assert spare_bytes(project.root) == gib * GIB
