"""Replace one file so that a reader sees the old bytes or the new, never a part."""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path


def write_new(path: str | Path, content: bytes, mode: int = 0o666) -> None:
    """Create a file where there is none. A reader may see it half written."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)


def replace_file(path: str | Path, content: bytes, *, exclusive: bool = False) -> None:
    """Put a whole file in place. It keeps the permissions of one that is there, and writes through a link.

    With `exclusive`, a file or a link that is there raises FileExistsError instead.
    """
    target = Path(path if exclusive else os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".launchspec-{os.urandom(6).hex()}.tmp")
    try:
        with contextlib.ExitStack() as undo:
            write_new(draft, content)
            if exclusive:
                # Claims the name, also against a run beside this one.
                write_new(target, b"")
                undo.callback(target.unlink)
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            draft.replace(target)
            undo.pop_all()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
