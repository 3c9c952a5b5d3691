import gzip
import hashlib
import io
import random
import subprocess

import pytest

from launchspec.base.problems import SpecError
from launchspec.bundle import contents, pack
from launchspec.bundle.contents import File
from launchspec.bundle.read import read_archive

FILES = {
    "manifest.json": File(b"{}\n"),
    "launch/a.sh": File(b"".join(b"export K%d=%d\n" % (n, n * n) for n in range(4000)), executable=True),
    f"launch/{'long-' * 32}.env": File(bytes(range(256))),
    "fla/cuda-sm90/m/.recorded": File(b""),
}


def packed(top, files, time):
    stream = io.BytesIO()
    pack.pack(stream, top, files, time)
    return stream.getvalue()


@pytest.mark.parametrize("size", [0, 15_000, 3 * 2**16, 10**6])
def test_gzip_and_tar_read_an_archive_of_several_members(monkeypatch, size):
    monkeypatch.setattr(pack, "_MEMBER_BYTES", 2**16)
    content = random.Random(0).randbytes(size)
    archive = packed("top", {"a": File(content)}, 1)
    assert subprocess.run(["tar", "-xzO"], input=archive, capture_output=True, check=True).stdout == content
    assert content in gzip.decompress(archive)


def test_similar_files_take_little_room():
    body = random.Random(0).randbytes(2000).hex().encode()
    data = b"".join(b"LABEL=launch-%d\n%s" % (number, body) for number in range(100))
    assert len(packed("top", {"a": File(data)}, 1)) < len(data) / 20


def test_the_bytes_of_an_archive_are_the_same_on_every_machine():
    digest = hashlib.sha256(packed("top", FILES, 1_750_000_000)).hexdigest()
    assert digest == "d00cb794ed3bcd1c4aa986bee623235db1c65bce1d6e84c97c766998966a3f52"
    assert packed("top", dict(reversed(FILES.items())), 1) == packed("top", FILES, 1)


def test_an_archive_reads_back(tmp_path):
    (tmp_path / "a.tar.gz").write_bytes(packed("top", FILES, 1))
    assert read_archive(str(tmp_path / "a.tar.gz")) == FILES


def test_nothing_is_packed_that_could_not_be_read(monkeypatch):
    monkeypatch.setattr(contents, "MAX_BYTES", 1000)
    with pytest.raises(SpecError, match="too large for a bundle"):
        packed("top", FILES, 1)
