"""Replace files atomically, keeping their mode and owner, and lock folders against concurrent runs."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO


def replace_files(contents: Mapping[str, bytes] | Mapping[Path, bytes], *, exclusive: bool = False) -> None:
    """Write all of these files or none. On failure, raise an OSError that names the file.

    An existing file keeps its mode and owner, and a symlink is followed. With `exclusive`, an existing file
    or symlink raises FileExistsError instead. If the process is killed, each file is either old or new.
    """
    with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as undo:
        steps = []
        for path, content in contents.items():
            with _errors_naming(path):
                target = Path(path if exclusive else os.path.realpath(path))
                target.parent.mkdir(parents=True, exist_ok=True)
                if exclusive:
                    # Reserve the name, so that a concurrent run cannot take it.
                    write_new(target, b"")
                    undo.callback(target.unlink, missing_ok=True)
                new = _temporary_file(target, content, cleanup)
                # Make the backup in advance, so that a rollback needs no disk space.
                needs_copy = len(contents) > 1 and target.exists() and not exclusive
                old = _temporary_file(target, target.read_bytes(), cleanup) if needs_copy else None
            steps.append((path, target, new, old))
        for path, target, new, old in steps:
            with _errors_naming(path):
                was_there = target.exists()
                new.replace(target)
            if old:
                undo.callback(old.replace, target)
            elif not was_there:
                undo.callback(target.unlink)
        undo.pop_all()


def replace_file(path: str | Path, content: bytes, *, exclusive: bool = False) -> None:
    """Write one file as `replace_files` does. The path may also be a device or a pipe."""
    if not exclusive and _is_device_or_pipe(path):
        Path(path).write_bytes(content)
    else:
        replace_files({str(path): content}, exclusive=exclusive)


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """Open a stream for content too large for memory. It replaces the file if the block succeeds."""
    if _is_device_or_pipe(path):
        with open(path, "wb") as stream:
            yield stream
        return
    with contextlib.ExitStack() as cleanup:
        with _errors_naming(path):
            target = Path(os.path.realpath(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = _temporary_file(target, b"", cleanup)
        with open(draft, "wb") as stream:
            yield stream
        draft.replace(target)


@contextlib.contextmanager
def locked(folder: str | Path) -> Iterator[None]:
    """Lock the folder for the block, waiting for any other run that has the lock."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems cannot lock a folder; renames are still atomic there.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def write_new(path: str | Path, content: bytes, mode: int = 0o666) -> None:
    """Create a file that does not exist yet. This is not atomic."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)


def write_like(path: str | Path, content: bytes, old: str | Path) -> None:
    """Create a file with the mode, ACLs and owner of `old`, as far as this user may set them."""
    status = os.stat(old)
    write_new(path, content, 0o600)
    # Only root may set the owner, but any member of the group may set the group.
    for owner in status.st_uid, -1:
        with contextlib.suppress(OSError):
            os.chown(path, owner, status.st_gid)
            break
    # Some file systems, such as FAT, give every file one mode and refuse to change it.
    with contextlib.suppress(PermissionError):
        shutil.copystat(old, path)
        os.utime(path)


def _is_device_or_pipe(path: str | Path) -> bool:
    """Return whether the path is something like /dev/stdout, which must be written to and not replaced."""
    return Path(path).is_char_device() or Path(path).is_fifo()


def _temporary_file(target: Path, content: bytes, cleanup: contextlib.ExitStack) -> Path:
    """Write a hidden file that can be renamed onto `target`. Closing `cleanup` deletes it."""
    draft = target.with_name(f".launchspec-{os.urandom(6).hex()}.tmp")
    cleanup.callback(_discard, draft)
    if target.is_file():
        write_like(draft, content, target)
    elif target.is_dir():
        raise OSError(errno.EISDIR, "Is a directory")
    elif os.path.lexists(target):
        raise OSError(errno.EINVAL, "Not a regular file")
    else:
        write_new(draft, content)
    return draft


def _discard(draft: Path) -> None:
    # If creating the file failed, deleting it fails too, and that error would hide the first.
    with contextlib.suppress(OSError):
        draft.unlink()


@contextlib.contextmanager
def _errors_naming(path: str | Path) -> Iterator[None]:
    """Make an OSError name the user's file, and not a temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
