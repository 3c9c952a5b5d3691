"""Pack and unpack a start cache: a zip of a cache folder, with metadata about the start that filled it."""

from __future__ import annotations

import ast
import contextlib
import fcntl
import json
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from launchspec_runtime.startup.recorded import version_of

FORMAT = 1
MAX_BYTES = 64 * 2**30
METADATA = "launchspec.json"
_WORK_FOLDER = ".unpacked"
# These hold secrets: vLLM's JSON file has the launch's variables as plain text, and the others are logins.
_PRIVATE = frozenset(
    {"cache_key_factors.json", "token", "stored_tokens", "credentials", "auth.json", ".env", ".netrc"}
    | {".git-credentials", ".pypirc", ".aws", ".docker", ".kube", ".ssh"}
)
_USELESS_ELSEWHERE = (".lock", ".tmp", ".cuda.o")


class UnusableError(Exception):
    """A start cache cannot be used. The message completes "it is skipped, since ..."."""


def versions() -> dict[str, str | None]:
    python = "{}.{}".format(*sys.version_info)
    return {"python": python, **{name: version_of(name) for name in ("vllm", "torch", "triton")}}


def is_left_out(path: Path) -> bool:
    """Tell whether a path within a cache folder must stay on this machine."""
    return path.name.endswith(_USELESS_ELSEWHERE) or not _PRIVATE.isdisjoint(path.parts)


def pack(folder: Path, stream: IO[bytes], facts: Mapping[str, Any]) -> None:
    """Zip `folder`. `facts` has the `versions`, `card` and compile `key` of the start that filled it."""
    regular = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    files = sorted(path for path in regular if not is_left_out(path.relative_to(folder)))
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(
            METADATA, json.dumps({"format": FORMAT, "folder": str(folder), "files": len(files), **facts})
        )
        for path in files:
            archive.write(path, path.relative_to(folder))


def unpack(path: str, folder: str) -> dict[str, Any]:
    """Add the files that `folder` lacks, all of them or none, and return the archive's metadata.

    When several processes call this, one does the work and the others wait for it.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            metadata = _read_metadata(archive)
            work = Path(folder, _WORK_FOLDER)
            work.mkdir(parents=True, exist_ok=True)
            with open(work / "lock", "a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                for abandoned in filter(Path.is_dir, work.iterdir()):
                    shutil.rmtree(abandoned, ignore_errors=True)
                # No mark of an earlier unpacking is trusted: it would survive `rm -rf FOLDER/*`.
                names = (name for name in archive.namelist() if name != METADATA)
                if missing := [name for name in names if not os.path.exists(f"{folder}/{name}")]:
                    _extract(archive, missing, metadata["folder"], folder)
            return metadata
    except FileNotFoundError as error:
        raise UnusableError(f"{'it' if error.filename == path else error.filename} is missing") from None
    except OSError as error:
        raise UnusableError(f"it cannot be unpacked ({error})") from None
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
        raise UnusableError(f"it is damaged ({error})") from None


def _read_metadata(archive: zipfile.ZipFile) -> dict[str, Any]:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise UnusableError(f"it holds more than {MAX_BYTES >> 30} GiB")
    metadata: dict[str, Any] = json.loads(archive.read(METADATA))
    if metadata["format"] > FORMAT:
        raise UnusableError(f"it has format {metadata['format']}, and this runtime reads up to {FORMAT}")
    # Damage to a zip's directory can hide entries, and no checksum covers that.
    if (found := sum(not entry.is_dir() for entry in archive.infolist()) - 1) != metadata["files"]:
        raise UnusableError(f"it is damaged (it lists {found} files of {metadata['files']})")
    for name, installed in versions().items():
        if (packed := metadata["versions"][name]) != installed:
            raise UnusableError(f"it was made with {name} {packed}, and this is {installed}")
    return metadata


def _extract(archive: zipfile.ZipFile, names: list[str], old: str, folder: str) -> None:
    with tempfile.TemporaryDirectory(dir=os.path.join(folder, _WORK_FOLDER)) as staging:
        # Extracting checks each file's CRC, and keeps it inside the folder.
        files = [Path(archive.extract(name, staging)) for name in names]
        # Index files are moved last, so that no reader finds one before the files that it lists.
        for file in sorted(files, key=_is_index):
            if _is_index(file):
                file.write_text(_relocated_index(file, old, folder), encoding="utf-8")
            target = Path(folder, file.relative_to(staging))
            if not target.exists():
                with contextlib.suppress(FileExistsError):
                    target.parent.mkdir(parents=True)
                file.replace(target)


def _is_index(file: Path) -> bool:
    return file.name == "vllm_compile_cache.py" or file.name.startswith("__grp__")


def _relocated_index(file: Path, old: str, new: str) -> str:
    """Return the text of an index file (JSON or a Python literal), with paths under `old` moved to `new`."""

    def move(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: move(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(move, value))
        return new + value[len(old) :] if isinstance(value, str) and value.startswith(f"{old}/") else value

    text = file.read_text(encoding="utf-8")
    return repr(move(ast.literal_eval(text))) if file.suffix == ".py" else json.dumps(move(json.loads(text)))
