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
                _put_in_place(new, target)
            if old:
                undo.callback(_put_in_place, old, target)
            elif not was_there:
                undo.callback(target.unlink)
        undo.pop_all()


def replace_file(path: str | Path, content: bytes) -> None:
    """Write one file as `replace_files` does. The path may also be a device or a pipe."""
    with _errors_naming(path), replacing(path) as stream:
        stream.write(content)


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """Open a stream for content too large for memory. It replaces the file if the block succeeds."""
    # Something like /dev/stdout must be written to, and not replaced.
    if Path(path).is_char_device() or Path(path).is_fifo():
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
        _put_in_place(draft, target)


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


def copy_permissions(old: str | Path, path: str | Path) -> None:
    """Give a file the mode, ACLs and owner of `old`, as far as this user may set them."""
    status = os.stat(old)
    # Only root may set the owner, but any member of the group may set the group.
    for owner in status.st_uid, -1:
        with contextlib.suppress(OSError):
            os.chown(path, owner, status.st_gid)
            break
    # Some file systems, such as FAT, give every file one mode and refuse to change it.
    with contextlib.suppress(PermissionError):
        shutil.copystat(old, path)
        os.utime(path)


def _put_in_place(draft: Path, target: Path) -> None:
    # The mode is copied only once the draft is written, since it may forbid writing.
    if target.is_file():
        copy_permissions(target, draft)
    draft.replace(target)


def _temporary_file(target: Path, content: bytes, cleanup: contextlib.ExitStack) -> Path:
    """Write a hidden file that can be renamed onto `target`. Closing `cleanup` deletes it."""
    draft = target.with_name(f".launchspec-{os.urandom(6).hex()}.tmp")
    cleanup.callback(_discard, draft)
    if target.is_file():
        write_new(draft, content, 0o600)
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
