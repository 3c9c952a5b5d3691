"""This process's warmup phase, which an observer uses to tell a late compile from an early one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Literal

# Before any warmup, while warmup runs, in the rest of the engine's start, and once it serves.
Phase = Literal["cold", "replay", "start", "traffic"]

phase: Phase = "cold"


def enter(new: Phase) -> None:
    global phase
    phase = new


@contextlib.contextmanager
def replaying() -> Iterator[None]:
    before = phase
    enter("replay")
    try:
        yield
    finally:
        enter("traffic" if before == "cold" else before)
