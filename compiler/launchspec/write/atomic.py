"""Replace one file so that a reader sees the old bytes or the new, never a part."""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path


def write_new(path: str | Path, content: bytes, mode: int = 0o666) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)


def replace_file(path: str | Path, content: bytes) -> None:
    """Keeps the permissions of a file that is there, and writes through a link."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".launchspec-{os.urandom(6).hex()}.tmp")
    try:
        write_new(draft, content)
        with contextlib.suppress(FileNotFoundError):
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
