"""Archives that `verify` must refuse. They are only ever read, never unpacked."""

import gzip
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchspec.base.problems import SpecError
from launchspec.bundle import contents
from launchspec.bundle.read import read_archive

END = bytes(1024)


def entry(name, content=b"", layout=tarfile.PAX_FORMAT, **fields):
    info = tarfile.TarInfo(name)
    for field, value in {"size": len(content), **fields}.items():
        setattr(info, field, value)
    return info.tobuf(layout) + content + bytes(-len(content) % 512)


def patched(block, at, data):
    block = bytearray(block)
    block[at : at + len(data)] = data
    block[148:156] = b" " * 8
    block[148:155] = b"%06o\0" % sum(block[:512])
    return bytes(block)


FIRST = entry("top/manifest.json", b"{}")

REFUSED = {
    "parent": (entry("top/../outside"), "leaves the bundle"),
    "absolute": (entry("/outside"), "leaves the bundle"),
    "parent in a pax name": (entry("top/a", pax_headers={"path": "../outside"}), "leaves the bundle"),
    "parent in a GNU name": (entry(f"../{'a' * 120}", layout=tarfile.GNU_FORMAT), "leaves the bundle"),
    "backslash": (entry("top/..\\outside"), "not a plain path"),
    "terminal escape": (entry("top/\x1b[2J"), r"'top/\x1b[2J' is not a plain path"),
    "dot": (entry("top/./manifest.json"), "not a plain path"),
    "git folder": (entry("top/.Git/config"), "not a plain path"),
    "depth": (entry("top/" + "a/" * 40 + "a"), "not a plain path"),
    "second file": (entry("beside"), "a bundle is one folder"),
    "second folder": (entry("beside", type=tarfile.DIRTYPE), "a bundle is one folder"),
    "symbolic link": (entry("top/a", type=tarfile.SYMTYPE, linkname="manifest.json"), "a symbolic link"),
    "hard link": (entry("top/a", type=tarfile.LNKTYPE, linkname="top/manifest.json"), "a hard link"),
    "device": (entry("top/a", type=tarfile.CHRTYPE), "a device"),
    "pipe": (entry("top/a", type=tarfile.FIFOTYPE), "a pipe"),
    "sparse": (entry("top/a", type=tarfile.GNUTYPE_SPARSE, layout=tarfile.GNU_FORMAT), "a sparse file"),
    "pax sparse": (entry("top/a", pax_headers={"GNU.sparse.size": "999999999999"}), "sets GNU.sparse.size"),
    "pax size": (entry("top/a", pax_headers={"size": "512"}), "sets size"),
    "global header": (tarfile.TarInfo.create_pax_global_header({"path": "x"}), "neither a file nor"),
    "set-user-ID": (entry("top/a", mode=0o4755), "set-user-ID"),
    "duplicate": (FIRST, "twice"),
    "duplicate by ./": (entry("./top/manifest.json"), "twice"),
    "duplicate by case": (entry("top/Manifest.json"), "twice"),
    "file as folder": (entry("top/manifest.json/a"), "both a file and a folder"),
    "folder as file": (entry("top/a/b") + entry("top/a"), "both a file and a folder"),
    "entry inside a folder": (entry("top/a", entry("hidden"), type=tarfile.DIRTYPE), "content of its own"),
    "entry after the end": (END + entry("top/hidden"), "data after its last entry"),
    "entry after a bad header": (b"x" * 512 + entry("top/hidden"), "not a whole .tar.gz"),
    "prefix that GNU tar ignores": (patched(entry("a", layout=tarfile.GNU_FORMAT), 345, b"top"), "irregular"),
    "negative size": (patched(entry("top/a"), 124, b"-0000001000\0"), "irregular"),
    "large file": (entry("top/a", size=2**32), "larger than 64 MiB"),
    "large extended header": (entry("x", type=tarfile.XHDTYPE, size=2**32), "extended header is larger"),
    "chained extended headers": (entry("x", type=tarfile.XHDTYPE) * 2000, "neither a file nor"),
    "endless padding": (bytes(2**21), "data after its last entry"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_hostile_archive_is_refused(project, case):
    hostile, reason = REFUSED[case]
    project.write("b.tar.gz", gzip.compress(FIRST + hostile + END))
    result = project.run("verify", "b.tar.gz")
    assert (result.code, result.out) == (2, "")
    assert reason in result.err
    assert [path.name for path in project.root.iterdir()] == ["b.tar.gz"]


def test_a_bomb_of_files_within_their_own_limit_is_refused(project):
    zeros = gzip.compress(bytes(2**20)) * 60
    parts = [gzip.compress(entry(f"top/{number}", size=60 * 2**20)) + zeros for number in range(50)]
    project.write("b.tar.gz", b"".join(parts))
    assert "holds more than 256 MiB" in project.run("verify", "b.tar.gz").err


def test_a_bomb_of_entries_is_refused(project, monkeypatch):
    monkeypatch.setattr(contents, "MAX_ENTRIES", 100)
    project.write("b.tar.gz", gzip.compress(entry("./", type=tarfile.DIRTYPE) * 101 + END))
    assert "more than 100 files and folders" in project.run("verify", "b.tar.gz").err


@pytest.mark.parametrize(
    "spoil",
    [
        lambda whole: b"",
        lambda whole: whole[:-3],
        lambda whole: whole[:-8] + bytes(8),
        lambda whole: whole + b"more",
        lambda whole: b"<html>Not found</html>",
    ],
)
def test_a_bad_download_is_named(project, spoil):
    project.write("b.tar.gz", spoil(gzip.compress(FIRST + END)))
    result = project.run("verify", "b.tar.gz")
    assert result.code == 2
    assert "b.tar.gz is not a whole .tar.gz" in result.err


@given(st.integers(0, 500), st.binary(min_size=1, max_size=12))
def test_a_changed_header_is_refused_or_read_as_tarfile_reads_it(tmp_path_factory, at, data):
    path = tmp_path_factory.getbasetemp() / "fuzzed.tar.gz"
    path.write_bytes(gzip.compress(FIRST + patched(entry("top/launch/a.env", b"A=1"), at, data) + END))
    try:
        files = read_archive(str(path))
    except SpecError:
        return
    with tarfile.open(path) as peer:
        expected = {m.name.partition("/")[2]: peer.extractfile(m).read() for m in peer if m.isfile()}
    assert {name: file.content for name, file in files.items()} == expected
