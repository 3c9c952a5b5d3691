"""Fork this process, with a pipe between the copy and the original."""

from __future__ import annotations

import os
import signal
import sys
from multiprocessing import Pipe
from typing import Any, NoReturn

from .notes import NOTES
from .verdicts import Failure


class Fork:
    """Like `os.fork`, the constructor returns twice. `inside` is true in the copy."""

    def __init__(self) -> None:
        outer, inner = Pipe()
        sys.stdout.flush()
        seconds_left = signal.alarm(0)
        self._process = os.fork()
        signal.alarm(seconds_left)  # a fork does not inherit it
        self.inside = not self._process
        self._pipe, unused = (inner, outer) if self.inside else (outer, inner)
        unused.close()

    def send(self, message: object) -> None:
        self._pipe.send(message)

    def receive(self) -> Any:
        try:
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            if self.inside:
                exit_now()
            raise Failure(False, "a process of the dry start crashed", NOTES.stage) from None

    def wait(self) -> None:
        os.waitpid(self._process, 0)


def exit_now() -> NoReturn:
    """End this process at once. torch would take seconds to shut down."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
