"""Check many files on several cores, in forked processes that send their results back."""

from __future__ import annotations

import io
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn, TypeVar

from launchspec.base.child_process import cores
from launchspec.catalog.model import Catalog

T = TypeVar("T")

_LEAST_FOR_A_PROCESS = 50
_MOST_PROCESSES = 8


def map_in_processes(
    function: Callable[[str], T],
    paths: Sequence[str],
    shared: Iterable[object],
    catalog: Callable[[str], Catalog],
) -> list[T]:
    """Return the result for each path. The `shared` objects keep their identity, and are not copied.

    If a process fails, its paths are done again here, where the error can be reported.
    """
    count = min(cores(), _MOST_PROCESSES, len(paths) // _LEAST_FOR_A_PROCESS)
    if count < 2 or sys.platform != "linux" or threading.active_count() > 1:
        return list(map(function, paths))
    by_id = {id(one): one for one in shared}
    children = []
    for index in range(1, count):
        reader, writer = os.pipe()
        if not (process := os.fork()):
            os.close(reader)
            _send(map(function, paths[index::count]), writer, by_id)
        os.close(writer)
        children.append((process, reader))
    results: list[Any] = [None] * len(paths)
    results[::count] = map(function, paths[::count])
    for index, (process, reader) in enumerate(children, 1):
        with open(reader, "rb") as stream:
            content = stream.read()
        has_failed = os.waitpid(process, 0)[1]
        received = _Unpickler(content, by_id, catalog)
        results[index::count] = map(function, paths[index::count]) if has_failed else received.load()
    return results


def _send(results: Iterable[object], descriptor: int, shared: dict[int, object]) -> NoReturn:
    status = 1
    try:
        with open(descriptor, "wb") as stream:
            _Pickler(stream, shared).dump(list(results))
        status = 0
    finally:
        os._exit(status)


def _known(key: int | str) -> NoReturn:
    """Stand in the pickle for an object that the receiver has."""
    raise NotImplementedError(key)


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BufferedWriter, shared: dict[int, object]) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._shared = shared

    def reducer_override(self, value: object) -> Any:
        if id(value) in self._shared:
            return _known, (id(value),)
        if isinstance(value, ModuleType):
            return import_module, (value.__name__,)
        return (_known, (value.release,)) if isinstance(value, Catalog) else NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, shared: dict[int, object], catalog: Callable[[str], Catalog]) -> None:
        super().__init__(io.BytesIO(content))
        self._look_up = lambda key: shared[key] if isinstance(key, int) else catalog(key)

    def find_class(self, module: str, name: str) -> Any:
        return self._look_up if name == _known.__name__ else super().find_class(module, name)
