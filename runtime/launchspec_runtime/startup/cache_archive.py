"""The file of a start cache: a zip of a cache folder, with a note of what it was made with."""

from __future__ import annotations

import ast
import contextlib
import fcntl
import json
import os
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from launchspec_runtime.startup.recorded import digest, version_of

FORMAT = 1
MAX_BYTES = 64 * 2**30
NOTE = "launchspec.json"
_UNPACKED = ".unpacked"
# The first lists the launch's variables as text. The others are no use on another machine.
_LEFT_OUT = ("cache_key_factors.json", ".lock", ".tmp")


class UnfitError(Exception):
    """A start cache cannot be used. The message completes "it is passed over, since ..."."""


def versions() -> dict[str, str | None]:
    python = "{}.{}".format(*sys.version_info)
    return {"python": python, **{name: version_of(name) for name in ("vllm", "torch", "triton")}}


def pack(folder: Path, stream: IO[bytes], facts: Mapping[str, Any]) -> None:
    """`facts` has the `versions`, the `card` and the compile `key` of the start that filled the folder."""
    plain = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    files = sorted(path for path in plain if not path.name.endswith(_LEFT_OUT))
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(
            NOTE, json.dumps({"format": FORMAT, "folder": str(folder), "files": len(files), **facts})
        )
        for path in files:
            archive.write(path, path.relative_to(folder))


def unpack(path: str, folder: str) -> dict[str, Any]:
    """Adds the files that `folder` lacks, all of them or none, and returns the note.

    Of several processes, one does the work and the others wait for it.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            note = _note(archive)
            marks = Path(folder, _UNPACKED)
            mark = marks / digest([folder, [(one.filename, one.CRC) for one in archive.infolist()]])
            marks.mkdir(parents=True, exist_ok=True)
            with open(marks / "lock", "a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not mark.exists():
                    _extract(archive, note["folder"], folder)
                    mark.touch()
            return note
    except FileNotFoundError as error:
        raise UnfitError(f"{'it' if error.filename == path else error.filename} is missing") from None
    except OSError as error:
        raise UnfitError(f"it cannot be unpacked ({error})") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        RuntimeError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise UnfitError(f"it is damaged ({error})") from None


def _note(archive: zipfile.ZipFile) -> dict[str, Any]:
    if sum(one.file_size for one in archive.infolist()) > MAX_BYTES:
        raise UnfitError(f"it holds more than {MAX_BYTES >> 30} GiB")
    note: dict[str, Any] = json.loads(archive.read(NOTE))
    if note["format"] > FORMAT:
        raise UnfitError(f"it has format {note['format']}, and this runtime reads up to {FORMAT}")
    # Damage to a zip's directory can hide entries, and no checksum covers that.
    if (found := sum(not one.is_dir() for one in archive.infolist()) - 1) != note["files"]:
        raise UnfitError(f"it is damaged (it lists {found} files of {note['files']})")
    for name, here in versions().items():
        if note["versions"][name] != here:
            raise UnfitError(f"it was made with {name} {note['versions'][name]}, and this is {here}")
    return note


def _extract(archive: zipfile.ZipFile, old: str, folder: str) -> None:
    with tempfile.TemporaryDirectory(dir=os.path.join(folder, _UNPACKED)) as staging:
        # Extracting checks each file's CRC, and keeps it inside the folder.
        files = [Path(archive.extract(one, staging)) for one in archive.infolist() if one.filename != NOTE]
        # A list of files goes last, so that no reader meets it before them.
        for file in sorted(files, key=_lists_paths):
            if _lists_paths(file):
                file.write_text(_moved(file, old, folder), encoding="utf-8")
            target = Path(folder, file.relative_to(staging))
            if not target.exists():
                with contextlib.suppress(FileExistsError):
                    target.parent.mkdir(parents=True)
                file.replace(target)


def _lists_paths(file: Path) -> bool:
    return file.name == "vllm_compile_cache.py" or file.name.startswith("__grp__")


def _moved(file: Path, old: str, new: str) -> str:
    """The text of a list of absolute paths, in JSON or as a Python literal, for another folder."""

    def move(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: move(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(move, value))
        return new + value[len(old) :] if isinstance(value, str) and value.startswith(f"{old}/") else value

    text = file.read_text(encoding="utf-8")
    return repr(move(ast.literal_eval(text))) if file.suffix == ".py" else json.dumps(move(json.loads(text)))
