"""Save each finished prompt to disk, so that a killed capture resumes where it stopped."""

from __future__ import annotations

import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from launchspec_runtime.trace.model import Array

FOLDER = "partial"


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for an atomic write: it appears whole or not at all, even after a power cut."""
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, data: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(data, indent=2, sort_keys=True, allow_nan=False).encode() + b"\n")


class Journal:
    """A folder with the capture's header, and one archive for each finished prompt."""

    def __init__(self, out: Path) -> None:
        self.folder = out / FOLDER

    def header(self) -> dict[str, Any] | None:
        try:
            return dict(json.loads((self.folder / "header.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def start(self, header: Mapping[str, Any]) -> None:
        self.discard()
        self.folder.mkdir(exist_ok=True)
        write_json(self.folder / "header.json", header)

    def add(self, index: int, facts: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        import numpy as np

        with replacing(self._entry(index)) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr("facts.json", json.dumps(facts))
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)

    def facts(self, index: int) -> dict[str, Any] | None:
        """Return a finished prompt's facts, or None if it has not run or its entry is damaged."""
        try:
            with zipfile.ZipFile(self._entry(index)) as archive:
                return None if archive.testzip() else dict(json.loads(archive.read("facts.json")))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            return None

    def arrays(self, index: int) -> dict[str, Array]:
        import numpy as np

        with np.load(self._entry(index), allow_pickle=False) as archive:
            return {name: archive[name] for name in archive.files if name != "facts.json"}

    def collect(self, target: Path, ids: list[str], names: tuple[str, ...]) -> None:
        """Write the named arrays of every prompt to a compressed NPZ, one array in memory at a time."""
        with replacing(target) as file, zipfile.ZipFile(file, "w") as out:
            for index, row_id in enumerate(ids):
                with zipfile.ZipFile(self._entry(index)) as entry:
                    for name in names:
                        # A ZipInfo has a fixed date, so that equal captures give equal bytes.
                        member = zipfile.ZipInfo(f"{name}_{row_id}.npy")
                        out.writestr(member, entry.read(f"{name}.npy"), zipfile.ZIP_DEFLATED, 4)

    def discard(self) -> None:
        if (self.folder / "header.json").exists():
            shutil.rmtree(self.folder)

    def _entry(self, index: int) -> Path:
        return self.folder / f"{index}.npz"
