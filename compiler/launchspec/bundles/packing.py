"""Files to a .tar.gz in which nothing depends on the machine."""

from __future__ import annotations

import io
import tarfile
from pathlib import PurePosixPath
from typing import IO, cast

from launchspec.bundles._gzip import Compressor
from launchspec.bundles.contents import Budget, Files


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
