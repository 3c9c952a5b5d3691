"""Files to a .tar.gz in which nothing depends on the machine."""

from __future__ import annotations

import io
import tarfile
from pathlib import PurePosixPath

from launchspec.bundles.contents import Budget, Files
from launchspec.bundles.deflate import compress


def pack(top: str, files: Files, time: int) -> bytes:
    """The archive's bytes. Every entry is below the folder `top`, and has `time` as its date."""
    placed = {PurePosixPath(top, path): file for path, file in files.items()}
    folders = {folder for path in placed for folder in path.parents[:-1]}
    budget = Budget(top)
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as archive:
        for path in sorted({*placed, *folders}, key=lambda path: path.parts):
            entry, file = tarfile.TarInfo(str(path)), placed.get(path)
            entry.mtime = time
            entry.type = tarfile.REGTYPE if file else tarfile.DIRTYPE
            entry.mode = 0o644 if file and not file.executable else 0o755
            entry.size = len(file.content) if file else 0
            budget.spend(entry.name, entry.size)
            archive.addfile(entry, io.BytesIO(file.content) if file else None)
    return compress(stream.getvalue())
