"""The data types, errors and messages that a capture and its sources share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

Array = Any  # a numpy array


class CaptureError(Exception):
    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def brief(error: BaseException) -> str:
    """Return a library's error message without the pages of advice that some add."""
    return " ".join(str(error).split())[:400] or type(error).__name__


@contextmanager
def explaining(what: str, hint: str = "") -> Iterator[None]:
    """Convert any error in the block to a one-line CaptureError. The libraries' errors share no base."""
    try:
        yield
    except CaptureError:
        raise
    except Exception as error:
        raise CaptureError(f"{what}: {brief(error)}", hint) from error


@dataclass(frozen=True)
class Prompt:
    id: str
    label: str
    text: str
    max_tokens: int
    exact: bool
    """Whether the end-of-text token is suppressed until `max_tokens`."""
    synthetic_tokens: int = 0
    """The length in tokens of the synthetic text to generate."""
    fixture_row: dict[str, Any] | None = None
    """The fixture row's fields, without its text."""


@dataclass(frozen=True)
class ExpertLayout:
    layers: int
    moe_layers: list[int]
    experts: int
    top_k: int
    expert_bytes: list[int] | None = None


@dataclass(frozen=True)
class Generation:
    prompt_ids: Sequence[int]
    output_ids: Sequence[int]
    routes: Array | None
    """(prompt + output - 1, layers, top-k), dense layers included."""
    steps: list[tuple[int, Array]] | None = None
    """Under speculative decoding, each step's first position and all of its rows."""


Deliver = Callable[[int, Generation], None]


class RouteSource(Protocol):
    layout: ExpertLayout
    environment: dict[str, Any]
    api: str
    sees_drafts: bool

    def count_tokens(self, text: str) -> int: ...

    def generate(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        """Call `deliver` with a prompt's index as soon as that prompt is finished."""

    def close(self) -> None: ...
