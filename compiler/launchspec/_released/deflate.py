"""`launchspec.bundles.deflate`, whose encoder a library has replaced."""

from launchspec.bundles._gzip import member

Bits = tuple[int, int]


def compress(data: bytes) -> bytes:
    return member(data)
