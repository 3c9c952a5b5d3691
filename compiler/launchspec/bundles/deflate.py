"""A gzip writer whose bytes depend on its input alone.

zlib promises no particular output: zlib-ng, which some systems and Python builds put in its place, gives
other bytes at the same level. So this is a small encoder of its own: greedy matches, and the fixed
Huffman codes of RFC 1951. Any change to it changes the checksum of every bundle.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from functools import cache

_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # no name, no time, an unknown system
_WINDOW = 2**15
_SHORTEST, _LONGEST = 4, 258
_MAX_REMEMBERED = 2**18
_END_OF_BLOCK = 256

Bits = tuple[int, int]  # the value, lowest bit first, and how many


def compress(data: bytes) -> bytes:
    packed = bytearray(_HEADER)
    pending = filled = 0
    for value, width in _block(data):
        pending |= value << filled
        filled += width
        if filled >= 256:
            whole, filled = divmod(filled, 8)
            packed += pending.to_bytes(whole + 1, "little")[:whole]
            pending >>= 8 * whole
    packed += pending.to_bytes((filled + 7) // 8, "little")
    return bytes(packed + struct.pack("<II", zlib.crc32(data), len(data) % 2**32))


def _block(data: bytes) -> Iterator[Bits]:
    yield 0b011, 3  # the last block, with the fixed codes
    last_seen: dict[bytes, int] = {}
    at = distance = 0
    while at < len(data):
        start = data[at : at + _SHORTEST]
        # Launch files are much alike, so the distance of the last match is often the best one again.
        length = _match_length(data, at, distance) if distance else 0
        earlier = last_seen.get(start)
        if length < _LONGEST and earlier is not None and at - earlier <= _WINDOW:
            other = _match_length(data, at, at - earlier)
            if other > length:
                length, distance = other, at - earlier
        if len(last_seen) > _MAX_REMEMBERED:
            last_seen.clear()
        last_seen[start] = at
        if length < _SHORTEST:
            yield _symbol(data[at])
            at += 1
        else:
            yield _length(length)
            yield _distance(distance)
            at += length
    yield _symbol(_END_OF_BLOCK)


def _match_length(data: bytes, at: int, distance: int) -> int:
    if data[at] != data[at - distance]:
        return 0
    ahead = data[at : at + _LONGEST]
    behind = data[at - distance : at - distance + len(ahead)]
    differing = int.from_bytes(ahead, "big") ^ int.from_bytes(behind, "big")
    return len(ahead) - (differing.bit_length() + 7) // 8


def _huffman(code: int, width: int) -> Bits:
    """Huffman codes alone are written highest bit first."""
    return int(f"{code:0{width}b}"[::-1], 2), width


@cache
def _symbol(symbol: int) -> Bits:
    if symbol < 144:
        return _huffman(0x30 + symbol, 8)
    if symbol < 256:
        return _huffman(0x190 + symbol - 144, 9)
    return _huffman(symbol - 256, 7) if symbol < 280 else _huffman(0xC0 + symbol - 280, 8)


@cache
def _length(length: int) -> Bits:
    if length == _LONGEST:
        return _symbol(285)
    offset = length - 3
    extra = max(0, offset.bit_length() - 3)
    code, width = _symbol(257 + 4 * extra + (offset >> extra))
    return code | (offset % 2**extra) << width, width + extra


@cache
def _distance(distance: int) -> Bits:
    offset = distance - 1
    extra = max(0, offset.bit_length() - 2)
    code, width = _huffman(2 * extra + (offset >> extra), 5)
    return code | (offset % 2**extra) << width, width + extra
