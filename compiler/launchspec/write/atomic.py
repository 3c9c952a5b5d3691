"""Replace one file so that a reader sees the old bytes or the new, never a part."""

from __future__ import annotations

from pathlib import Path

from launchspec.write._files import replace_files


def replace_file(path: str | Path, content: bytes, *, exclusive: bool = False) -> None:
    """Put a whole file in place. It keeps the mode and owner of one that is there, and writes through a link.

    With `exclusive`, a file or a link that is there raises FileExistsError instead.
    """
    if not exclusive and (Path(path).is_char_device() or Path(path).is_fifo()):
        # Such as /dev/stdout, which must stay what it is.
        Path(path).write_bytes(content)
    else:
        replace_files({str(path): content}, exclusive=exclusive)
