"""Reuse the modules that FlashInfer has built, in a cache folder that was moved or unpacked.

FlashInfer leaves that decision to ninja, which rebuilds after any change of a path or of a file's time.
This decides by the contents of the files instead.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import subprocess
from pathlib import Path
from typing import Any

from launchspec_runtime.import_hooks import wrap_when_imported

_RECORD = "launchspec-built.json"
_PLACEHOLDER = "$FLASHINFER_WORKSPACE_BASE"


def install() -> None:
    wrap_when_imported("flashinfer.jit.core", "run_ninja", _build_if_changed)


def _build_if_changed(original: Any, workdir: Path, ninja_file: Path, *args: Any, **kwargs: Any) -> None:
    if not (base := os.environ.get(_PLACEHOLDER[1:])):
        original(workdir, ninja_file, *args, **kwargs)
        return
    record = ninja_file.with_name(_RECORD)
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        built = json.loads(record.read_bytes())
        if _state(ninja_file, list(built["files"]), base) == built:
            return
    original(workdir, ninja_file, *args, **kwargs)
    with contextlib.suppress(OSError, ValueError, subprocess.CalledProcessError):
        files = [_movable(name, base) for name in _files_of_build(workdir, ninja_file)]
        record.write_text(json.dumps(_state(ninja_file, files, base)), encoding="utf-8")


def _state(ninja_file: Path, files: list[str], base: str) -> dict[str, Any]:
    """Return digests of a build's commands and of its files."""
    commands = _movable(ninja_file.read_text(encoding="utf-8"), base)
    digests = {}
    for name in files:
        with open(name.replace(_PLACEHOLDER, base), "rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return {"commands": hashlib.sha256(commands.encode()).hexdigest(), "files": digests}


def _movable(text: str, base: str) -> str:
    # FlashInfer resolves links in some of its paths.
    for folder in sorted({os.path.realpath(base), os.path.normpath(base)}, key=len, reverse=True):
        text = text.replace(f"{folder}/", f"{_PLACEHOLDER}/")
    return text


def _files_of_build(workdir: Path, ninja_file: Path) -> list[str]:
    """List a finished build's library, its sources and every header that they include."""

    def ask(*tool: str) -> list[str]:
        command = ["ninja", "-C", str(workdir), "-f", str(ninja_file.resolve()), "-t", *tool]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    libraries = [line.rpartition(": ")[0] for line in ask("targets", "depth", "1")]
    headers = [line.strip() for line in ask("deps") if line.startswith(" ")]
    return sorted({os.path.join(workdir, name) for name in (*libraries, *ask("targets", "rule"), *headers)})
