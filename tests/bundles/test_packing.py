import gzip
import hashlib
import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchspec.bundles import contents
from launchspec.bundles.archive import read_archive
from launchspec.bundles.contents import File
from launchspec.bundles.deflate import compress
from launchspec.bundles.packing import pack
from launchspec.diagnostics import SpecError

FILES = {
    "manifest.json": File(b"{}\n"),
    "launch/a.sh": File(b"".join(b"export K%d=%d\n" % (n, n * n) for n in range(4000)), executable=True),
    f"launch/{'long-' * 32}.env": File(bytes(range(256))),
    "fla/cuda-sm90/m/.recorded": File(b""),
}


@given(st.lists(st.tuples(st.binary(max_size=30), st.integers(1, 300)), max_size=8))
def test_zlib_reads_back_what_was_compressed(runs):
    data = b"".join(piece * times for piece, times in runs)
    assert gzip.decompress(compress(data)) == data


def test_gzip_reads_every_match_length_and_the_farthest_distances():
    noise = random.Random(0).randbytes
    data = b"".join(noise(length) * 2 for length in range(1, 300))
    data += b"".join((block := noise(far)) + block[:20] for far in (1025, 4097, 24577, 32767, 32768, 32769))
    assert subprocess.run(["gzip", "-d"], input=compress(data), capture_output=True).stdout == data


def test_similar_files_take_little_room():
    body = random.Random(0).randbytes(2000).hex().encode()
    data = b"".join(b"LABEL=launch-%d\n%s" % (number, body) for number in range(100))
    assert len(compress(data)) < len(data) / 20


def test_the_bytes_of_an_archive_never_change():
    """Whoever cuts an old release again expects its published checksum."""
    digest = hashlib.sha256(pack("top", FILES, 1_750_000_000)).hexdigest()
    assert digest == "f31c3df2f8869f4d07ed195f4ee1689217d78da39e10ecc8204f4f23535bf886"
    assert pack("top", dict(reversed(FILES.items())), 1) == pack("top", FILES, 1)


def test_an_archive_reads_back(tmp_path):
    (tmp_path / "a.tar.gz").write_bytes(pack("top", FILES, 1))
    assert read_archive(str(tmp_path / "a.tar.gz")) == FILES


def test_nothing_is_packed_that_could_not_be_read(monkeypatch):
    monkeypatch.setattr(contents, "MAX_BYTES", 1000)
    with pytest.raises(SpecError, match="too large for a bundle"):
        pack("top", FILES, 1)
