"""What a capture passes between its parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

Array = Any  # a numpy array


class CaptureError(Exception):
    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


def brief(error: BaseException) -> str:
    """A library's message, without the pages of advice that some add."""
    return " ".join(str(error).split())[:400] or type(error).__name__


@contextmanager
def explaining(what: str, hint: str = "") -> Iterator[None]:
    """Turns any error in the block into a one-line CaptureError: the libraries' have no common base."""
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
    """Whether the end-of-text token is held back until `max_tokens`."""
    synthetic_tokens: int = 0
    """The length of the text that is still to be made up."""
    fixture_row: dict[str, Any] | None = None
    """The row's fields, but for its text."""


@dataclass(frozen=True)
class Layout:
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


class Source(Protocol):
    layout: Layout
    environment: dict[str, Any]
    api: str
    sees_drafts: bool

    def count_tokens(self, text: str) -> int: ...

    def generate(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        """Calls `deliver` with a prompt's index as soon as that prompt is finished."""

    def close(self) -> None: ...
