"""Measure the prefix that each follow-up turn of a fixture shares with its parent's prompt."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

from launchspec_runtime.trace.model import Prompt

_BLOCK = 16


def common_prefix(first: Sequence[Any], second: Sequence[Any]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


class Prefixes:
    """The prefix lengths that turns share with their parents. Token ids reveal text, so none is stored."""

    def __init__(self, prompts: Sequence[Prompt]) -> None:
        self._rows = {index: prompt.fixture_row for index, prompt in enumerate(prompts) if prompt.fixture_row}
        last_of_chat = {str(row["chat_id"]): index for index, row in self._rows.items()}
        self._parents: dict[int, int] = {}
        self._pairs_of: dict[int, list[int]] = {}
        for child, row in self._rows.items():
            parent = last_of_chat.get(str(row["parent_chat_id"]), child)
            if parent != child and row["parent_chat_id"] is not None:
                self._parents[child] = parent
                self._pairs_of.setdefault(child, []).append(child)
                self._pairs_of.setdefault(parent, []).append(child)
        self._tokens: dict[int, Sequence[int]] = {}
        self.lengths: dict[int, int] = {}  # by the child's index

    def see(self, index: int, tokens: Sequence[int]) -> list[tuple[int, int]]:
        """Record a prompt's tokens. Return (child index, prefix length) for each pair that it completes."""
        if index in self._pairs_of:
            self._tokens[index] = array("i", tokens)
        found = [
            (child, common_prefix(self._tokens[child], self._tokens[self._parents[child]]))
            for child in self._pairs_of.get(index, ())
            if child in self._tokens and self._parents[child] in self._tokens
        ]
        self.lengths.update(found)
        return found

    def unseen(self) -> list[int]:
        """Return the prompts that an earlier run finished, but whose tokens a pair still needs."""
        incomplete = [pair for pair in self._parents.items() if pair[0] not in self.lengths]
        return sorted({index for pair in incomplete for index in pair} - set(self._tokens))

    def report(self) -> list[dict[str, Any]]:
        return [
            {
                "parent_row_id": self._rows[parent]["row_id"],
                "child_row_id": self._rows[child]["row_id"],
                "trace_hash_common_prefix_blocks": common_prefix(
                    self._rows[parent]["hash_ids"], self._rows[child]["hash_ids"]
                ),
                "vllm_token_common_prefix": self.lengths[child],
                "vllm_full_common_blocks_16": self.lengths[child] // _BLOCK,
            }
            for child, parent in self._parents.items()
        ]
