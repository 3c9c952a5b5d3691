"""Read the integer arrays of an NPZ file in blocks, without ever unpickling."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from launchspec.base.rules import Rule
from launchspec.trace.model import Ints

BLOCK_VALUES = 1 << 19
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
)


class Archive:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise Rule.BAD_ROUTES.error(f"{path} is missing", hint="copy the capture's whole folder")
        self.path = path
        with self._reading():
            self._zip = zipfile.ZipFile(path)
        members = self._zip.namelist()
        if any(member.endswith(".pkl") for member in members):
            raise Rule.BAD_ROUTES.error(
                f"{path} is a PyTorch file, and launchspec never unpickles",
                hint="give the capture's folder; its routes.npz holds the same routes",
            )
        self.names = [member.removesuffix(".npy") for member in members if member.endswith(".npy")]

    def shape(self, name: str) -> tuple[int, ...]:
        with self._open(name) as (_, shape, _, _):
            return shape

    def blocks(self, name: str) -> Iterator[Ints]:
        """Yield the array in slices along its first axis."""
        with self._open(name) as (file, shape, column_major, dtype):
            width = math.prod(shape[1:])
            step = max(1, shape[0] if column_major else BLOCK_VALUES // max(1, width))
            for start in range(0, shape[0], step):
                rows = min(step, shape[0] - start)
                values = np.frombuffer(file.read(rows * width * dtype.itemsize), dtype)
                yield values.reshape((rows, *shape[1:]), order="F" if column_major else "C")

    def whole(self, name: str) -> Ints:
        blocks = list(self.blocks(name))
        return np.concatenate(blocks) if blocks else np.zeros(self.shape(name), np.int16)

    @contextmanager
    def _open(self, name: str) -> Iterator[tuple[IO[bytes], tuple[int, ...], bool, np.dtype[Any]]]:
        """Yield the array's open file, its shape, whether it is column-major, and its type."""
        try:
            member = self._zip.getinfo(f"{name}.npy")
        except KeyError:
            raise Rule.BAD_ROUTES.error(
                f"{self.path} has no array {name}", hint="the report and the arrays must be of one capture"
            ) from None
        with self._reading(), self._zip.open(member) as file:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, column_major, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, column_major, dtype = np.lib.format.read_array_header_2_0(file)
            where = f"{self.path}: {name}"
            if dtype.hasobject:
                raise Rule.BAD_ROUTES.error(f"{where} holds Python objects, and launchspec never unpickles")
            if dtype.kind not in "iu" or not shape:
                raise Rule.BAD_ROUTES.error(f"{where} is not an array of expert ids: it holds {dtype}")
            if math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
                raise ValueError(f"{name} is not as long as its header says")
            yield file, shape, column_major, dtype

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE_ERRORS as error:
            raise Rule.BAD_ROUTES.error(
                f"{self.path} is truncated or damaged ({error})", hint="copy it again, or repeat the capture"
            ) from None
