"""The `serve` target: YAML for `vllm serve --config`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from launchspec.pipeline.render.omissions import cannot_hold, omit_hint
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.render.snapshot import Snapshot
from launchspec.pipeline.render.writer import BaseWriter
from launchspec.pipeline.resolve.launch.model import Launch

_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,18})?", re.ASCII).fullmatch


class Writer(BaseWriter):
    """Builds the entries from the command line's words, not from the spec's data.

    vLLM turns each entry back into `--key` and `str()` of the value or of each item. That is why a false
    flag reads `no-key: true` (false would be dropped), and JSON is one string (a list would be split).
    """

    sections = ("serve",)

    def render(self, launch: Launch) -> Iterator[Output]:
        snapshot = Snapshot(launch, self._target)
        entries: dict[str, Any] = {}
        for key, value in snapshot.serve.items():
            if key == "config":
                raise cannot_hold(self._target, "serve.config", value.at, "vLLM reads one config file only")
            hint = f"{omit_hint(self._target, f'serve.{key}')}, and give it on the command line"
            words = [snapshot.literal(word, value.at, hint) for word in value.words]
            if words:
                flag, *rest = ["--model", *words] if key == "model" else words
                entries[flag[2:]] = _entry(rest)
        name = f"{launch.stem}.serve.yaml"
        heading = snapshot.heading(f"vllm serve --config {name}")
        yield self._layout.output(name, snapshot, heading, document=entries)


def _entry(words: list[str]) -> Any:
    if len(words) > 1:
        return list(map(_scalar, words))
    return _scalar(words[0]) if words else True


def _scalar(word: str) -> str | int | float:
    """Convert a word to a number, but only if Python prints it the same way: 1.10 may be a revision."""
    if found := _NUMBER(word):
        number = float(word) if found[1] else int(word)
        if str(number) == word:
            return number
    return word
