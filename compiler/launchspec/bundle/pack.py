"""Pack files into a .tar.gz whose bytes do not depend on the machine.

zlib promises no particular output, and some systems replace it with zlib-ng, so this uses one fixed release
of libdeflate. That has no streaming, so a large input becomes several members, which gzip reads as one.
"""

from __future__ import annotations

import hashlib
import io
import tarfile
from pathlib import PurePosixPath
from typing import IO, cast

import deflate

from launchspec.bundle.contents import Files, SizeBudget

_MEMBER_BYTES = 16 * 2**20  # the input of one gzip member
_LEVEL = 6


class Compressor:
    """A gzip stream that keeps the checksums of its input (`plain`) and its output (`packed`)."""

    def __init__(self, out: IO[bytes]) -> None:
        self._out = out
        self._buffer = bytearray()
        self.plain, self.packed = hashlib.sha256(), hashlib.sha256()

    def write(self, data: bytes) -> None:
        self.plain.update(data)
        self._buffer += data
        while len(self._buffer) > _MEMBER_BYTES:
            self.write_member()

    def write_member(self) -> None:
        """Compress the start of the buffer, and write it as one gzip member."""
        packed = bytes(deflate.gzip_compress(self._buffer[:_MEMBER_BYTES], _LEVEL))
        del self._buffer[:_MEMBER_BYTES]
        self.packed.update(packed)
        self._out.write(packed)


def pack(out: IO[bytes], top: str, files: Files, time: int) -> Compressor:
    """Write the archive, with every entry below `top` and dated `time`. The result has its checksums."""
    placed = {PurePosixPath(top, path): file for path, file in files.items()}
    folders = {folder for path in placed for folder in path.parents[:-1]}
    budget, compressor = SizeBudget(top or "the image"), Compressor(out)
    stream = cast(IO[bytes], compressor)
    with tarfile.open(fileobj=stream, mode="w|", format=tarfile.PAX_FORMAT, encoding="utf-8") as archive:
        for path in sorted({*placed, *folders}, key=lambda path: path.parts):
            entry, file = tarfile.TarInfo(str(path)), placed.get(path)
            entry.mtime = time
            entry.type = tarfile.REGTYPE if file else tarfile.DIRTYPE
            entry.mode = 0o644 if file and not file.executable else 0o755
            content = file.content if file else b""
            budget.spend(entry.name, len(content))
            with open(file.path, "rb") if file and file.path else io.BytesIO(content) as source:
                entry.size = source.seek(0, io.SEEK_END)
                source.seek(0)
                archive.addfile(entry, source)
    compressor.write_member()
    return compressor
