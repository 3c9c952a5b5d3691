"""Pack files into a .tar.gz whose bytes do not depend on the machine."""

from __future__ import annotations

import hashlib
import io
import tarfile
from pathlib import PurePosixPath
from typing import IO, cast

import deflate

from launchspec.bundle.contents import Budget, Files

_MEMBER_BYTES = 16 * 2**20
_LEVEL = 6


def member(data: bytes | bytearray) -> bytes:
    return bytes(deflate.gzip_compress(data, _LEVEL))


class Compressor:
    """A file to write to, which keeps the checksum of what went in and of what came out."""

    def __init__(self, out: IO[bytes]) -> None:
        self._out = out
        self._waiting = bytearray()
        self.plain, self.packed = hashlib.sha256(), hashlib.sha256()

    def write(self, data: bytes) -> None:
        self.plain.update(data)
        self._waiting += data
        while len(self._waiting) > _MEMBER_BYTES:
            self._emit()

    def close(self) -> None:
        self._emit()

    def _emit(self) -> None:
        packed = member(self._waiting[:_MEMBER_BYTES])
        del self._waiting[:_MEMBER_BYTES]
        self.packed.update(packed)
        self._out.write(packed)


def pack(out: IO[bytes], top: str, files: Files, time: int) -> Compressor:
    """Write the archive, with every entry below `top` and dated `time`. The result has its checksums."""
    placed = {PurePosixPath(top, path): file for path, file in files.items()}
    folders = {folder for path in placed for folder in path.parents[:-1]}
    budget, compressor = Budget(top or "the image"), Compressor(out)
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
    compressor.close()
    return compressor
