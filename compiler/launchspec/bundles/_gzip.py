"""gzip whose bytes depend on its input alone.

zlib promises no particular output, and some systems put zlib-ng in its place. So this uses one fixed release
of libdeflate. That takes no stream, so a large input becomes several members, which every gzip reads as one.
"""

from __future__ import annotations

import hashlib
from typing import IO

import deflate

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
