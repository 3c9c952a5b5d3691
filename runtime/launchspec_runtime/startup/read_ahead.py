"""Read a checkpoint into the page cache while vLLM imports, in the order in which vLLM loads it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from launchspec_runtime.shortcuts import Shortcut
from launchspec_runtime.startup import background, ranks
from launchspec_runtime.startup.arguments import Arguments
from launchspec_runtime.startup.spare_memory import spare_bytes

_MISTRAL, _SAFETENSORS, _TORCH = "consolidated.safetensors", "model.safetensors", "pytorch_model.bin"
# The checkpoints that each load-format looks for, in order. Other formats bypass the page cache or read
# other files.
_CHECKPOINTS = {
    "auto": (_MISTRAL, _SAFETENSORS, _TORCH),
    "hf": (_SAFETENSORS, _TORCH),
    "safetensors": (_SAFETENSORS,),
    "runai_streamer": (_SAFETENSORS,),
    "mistral": (_MISTRAL,),
}
_FLAGS = "model", "revision", "download-dir", "load-format"
# Left for each of vLLM's processes. Reading past the spare memory would evict the files that load first.
_BYTES_PER_PROCESS = 3 * 2**30
_PIECE_BYTES = 32 * 2**20
_THREADS = 8


def start(given: Arguments) -> None:
    engines, workers = ranks.expected_processes(given)
    # With these, each node loads only a part of the checkpoint.
    is_divided = given.number("nnodes") > 1 and (
        given.number("pipeline-parallel-size") > 1 or "enable-ep-weight-filter" in given
    )
    is_known = "model" in given and given.get("load-format", "auto") in _CHECKPOINTS
    if is_known and (engines or workers) and not is_divided:
        reserved = (1 + engines + max(1, engines) * workers) * _BYTES_PER_PROCESS
        flags = json.dumps({name: given[name] for name in _FLAGS if name in given})
        background.run_module(__name__, flags, str(reserved), str(os.getpid()))


def checkpoint_files(given: Arguments) -> list[Path]:
    """List the model's weight files that are on this machine, in vLLM's order."""
    for name in _CHECKPOINTS[given.get("load-format", "auto")]:
        if index := _find(given, f"{name}.index.json"):
            shards = set(json.loads(index.read_bytes())["weight_map"].values())
            return sorted(filter(Path.is_file, map(index.parent.joinpath, shards)), key=_by_numbers)
        if single := _find(given, name):
            return [single]
    return []


def _find(given: Arguments, name: str) -> Path | None:
    if os.path.isdir(given["model"]):
        return path if (path := Path(given["model"], name)).is_file() else None
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(given["model"], name, given.get("download-dir"), given.get("revision"))
    return Path(found) if isinstance(found, str) else None


def _by_numbers(path: Path) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]


def pieces(files: Sequence[Path], most_bytes: int) -> Iterator[tuple[Path, int, int]]:
    """Divide the first `most_bytes` of the files into pieces: a file, an offset and a length."""
    for file in files:
        size = min(file.stat().st_size, most_bytes)
        yield from ((file, at, min(_PIECE_BYTES, size - at)) for at in range(0, size, _PIECE_BYTES))
        most_bytes -= size


def _read(given: Arguments, reserved: int, server: int) -> None:
    def read_piece(piece: tuple[Path, int, int]) -> None:
        if os.getppid() != server:
            return
        path, offset, length = piece
        # sendfile fills the page cache without a copy. posix_fadvise may read only a part.
        with path.open("rb") as file, open(os.devnull, "wb") as nowhere:
            os.sendfile(nowhere.fileno(), file.fileno(), offset, length)
        Shortcut.READ_AHEAD.note_taken()

    os.nice(10)
    with ThreadPoolExecutor(_THREADS) as readers:
        list(readers.map(read_piece, pieces(checkpoint_files(given), spare_bytes() - reserved)))


if __name__ == "__main__":
    # vLLM reports any fault of the checkpoint, when it loads it.
    with contextlib.suppress(Exception, KeyboardInterrupt):
        _read(Arguments(json.loads(sys.argv[1])), int(sys.argv[2]), int(sys.argv[3]))
