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


def write_new(path: str | Path, content: bytes, mode: int = 0o666) -> None:
    """Create a file where there is none. A reader may see it half written."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)


def write_like(path: str | Path, content: bytes, old: str | Path) -> None:
    """Create a file with the mode, access lists and owner of `old`, as far as this user may give them."""
    status = os.stat(old)
    write_new(path, content, 0o600)
    # Only root may give a file away, but any member may keep its group.
    for owner in status.st_uid, -1:
        with contextlib.suppress(OSError):
            os.chown(path, owner, status.st_gid)
            break
    # Some file systems, such as FAT, give every file one mode and refuse to change it.
    with contextlib.suppress(PermissionError):
        shutil.copystat(old, path)
        os.utime(path)


def replace_files(contents: Mapping[str, bytes] | Mapping[Path, bytes], *, exclusive: bool = False) -> None:
    """Put these files in place, or raise an OSError that names one, with every file as it was.

    A file that is there keeps its mode and owner, and a link is written through. With `exclusive`, either
    raises FileExistsError instead. A killed process leaves each file old or new.
    """
    with contextlib.ExitStack() as drafts, contextlib.ExitStack() as undo:
        steps = []
        for path, content in contents.items():
            with _naming(path):
                target = Path(path if exclusive else os.path.realpath(path))
                target.parent.mkdir(parents=True, exist_ok=True)
                if exclusive:
                    # Claims the name, also against a run beside this one.
                    write_new(target, b"")
                    undo.callback(target.unlink, missing_ok=True)
                new = _draft(target, content, drafts)
                # Made now, so that going back needs no room on the disk.
                needs_copy = len(contents) > 1 and target.exists() and not exclusive
                old = _draft(target, target.read_bytes(), drafts) if needs_copy else None
            steps.append((path, target, new, old))
        for path, target, new, old in steps:
            with _naming(path):
                was_there = target.exists()
                new.replace(target)
            if old:
                undo.callback(old.replace, target)
            elif not was_there:
                undo.callback(target.unlink)
        undo.pop_all()


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A stream whose bytes take the file's place once the block ends well."""
    if Path(path).is_char_device() or Path(path).is_fifo():
        with open(path, "wb") as stream:
            yield stream
        return
    with contextlib.ExitStack() as drafts:
        with _naming(path):
            target = Path(os.path.realpath(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = _draft(target, b"", drafts)
        with open(draft, "wb") as stream:
            yield stream
        draft.replace(target)


def _draft(target: Path, content: bytes, drafts: contextlib.ExitStack) -> Path:
    """A hidden file that can take the target's place. It goes when `drafts` is closed."""
    draft = target.with_name(f".launchspec-{os.urandom(6).hex()}.tmp")
    drafts.callback(_discard, draft)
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
    # Where the draft could not be made, this fails too, and would hide the cause.
    with contextlib.suppress(OSError):
        draft.unlink()


@contextlib.contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    """Make an OSError name the user's file, and not a draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def replace_file(path: str | Path, content: bytes, *, exclusive: bool = False) -> None:
    """Put a whole file in place. It keeps the mode and owner of one that is there, and writes through a link.

    With `exclusive`, a file or a link that is there raises FileExistsError instead.
    """
    if not exclusive and (Path(path).is_char_device() or Path(path).is_fifo()):
        # Such as /dev/stdout, which must stay what it is.
        Path(path).write_bytes(content)
    else:
        replace_files({str(path): content}, exclusive=exclusive)


@contextlib.contextmanager
def locked(folder: str | Path) -> Iterator[None]:
    """Hold the folder's lock for the block, and wait for it where another run has it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems cannot lock a folder; renames are still atomic there.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
