"""Keep vLLM's code from reaching outside a dry start by accident. This is not a sandbox for hostile code."""

from __future__ import annotations

import contextlib
import mmap
import sys
from importlib import import_module
from multiprocessing import shared_memory
from typing import NoReturn

_CONNECTING = "socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"
_STARTING = "subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"


def forbid_connections() -> None:
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise ConnectionRefusedError("a dry start opens no connection")

    sys.addaudithook(lambda event, arguments: refuse() if event in _CONNECTING else None)
    # ZeroMQ opens its sockets in C, where Python's audit hook does not see them.
    with contextlib.suppress(ImportError):
        zmq = import_module("zmq")
        zmq.Socket.bind = zmq.Socket.connect = refuse


def forbid_subprocesses() -> None:
    """Forbid other programs, and make shared memory private.

    Another program would have no stand-ins and could connect, and shared memory would outlive the run.
    """

    def refuse(event: str, arguments: object) -> None:
        if event in _STARTING:
            raise PermissionError("a dry start runs no other program")

    def private(
        memory: shared_memory.SharedMemory, name: str = "", create: bool = False, size: int = 0
    ) -> None:
        pages = mmap.mmap(-1, sizes.setdefault(name, size), flags=mmap.MAP_PRIVATE)
        vars(memory).update(_name=name, _size=len(pages), _buf=memoryview(pages))

    sizes: dict[str, int] = {}
    sys.addaudithook(refuse)
    for name, method in {"__init__": private, "close": lambda _: None, "unlink": lambda _: None}.items():
        setattr(shared_memory.SharedMemory, name, method)
