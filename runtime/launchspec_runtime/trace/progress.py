"""Print one line for each finished prompt, which works in a terminal and in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Progress:
    def __init__(self, total: int, done: int) -> None:
        self._total, self._resumed, self._done = total, done, done
        self._start = time.monotonic()

    def finished(self, request: Mapping[str, Any]) -> None:
        self._done += 1
        elapsed = time.monotonic() - self._start
        left = elapsed / (self._done - self._resumed) * (self._total - self._done)
        say(
            f"[{self._done}/{self._total}] {request['row_id']}: {request['prompt_tokens_vllm']} prompt and "
            f"{request['generated_tokens']} output tokens; {timedelta(seconds=round(elapsed))} so far"
            + (f", about {timedelta(seconds=round(left))} left" if self._done < self._total else "")
        )
