"""Packing 250 MB of cache into an image, as a ratio to `tar | gzip`, and the memory that it takes.

    python benchmarks/bundle_cache.py FOLDER

The cache is made of FOLDER's files, such as a Triton cache or a package of compiled code.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from compiler import LAUNCHSPEC, measure

BYTES = 250 * 10**6
MOST_MIB = 256


def fill(cache: Path, source: Path) -> int:
    files, size, count = [path for path in sorted(source.rglob("*")) if path.is_file()], 0, 0
    cache.mkdir()
    while size < BYTES:
        path = files[count % len(files)]
        if size + path.stat().st_size < 1.02 * BYTES:
            size += Path(shutil.copy(path, cache / str(count))).stat().st_size
        count += 1
    return size


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        size = fill(folder / "cache", Path(sys.argv[1]))
        (folder / "specs").mkdir()
        (folder / "specs/a.yaml").write_text("{kind: launch, name: a, serve: {model: /models/a}}")
        subprocess.run([*LAUNCHSPEC, "generate"], cwd=folder, check=True, capture_output=True)
        packed = measure([*LAUNCHSPEC, "bundle", "--allow-dirty", "--oci", "oci", "--cache", "cache"], folder)
        verified = measure([*LAUNCHSPEC, "verify", "oci"], folder)
        peer = measure(["tar", "-czf", "peer.tar.gz", "cache"], folder)
        ours = sum(path.stat().st_size for path in (folder / "oci/blobs/sha256").iterdir())
        theirs = (folder / "peer.tar.gz").stat().st_size
    print(f"{size / 1e6:.0f} MB to {ours / 1e6:.0f} MB; tar makes {theirs / 1e6:.0f}")
    for name, (seconds, memory) in ("bundle", packed), ("verify", verified), ("tar -cz", peer):
        print(f"{name:8} {seconds:5.1f} s {memory:4.0f} MiB {seconds / peer[0]:5.2f} x")
    return int(packed[0] > peer[0] or max(packed[1], verified[1]) > MOST_MIB)


if __name__ == "__main__":
    sys.exit(main())
