"""What one dry start has learned so far, besides its verdict."""

from __future__ import annotations

import traceback
from dataclasses import dataclass, field


@dataclass
class Notes:
    """Each forked process adds to a copy of its own."""

    stage: str = "arguments"  # then config, model, profile and pool
    libraries: set[str] = field(default_factory=set)  # the hollow ones that were given tensors
    skipped: set[str] = field(default_factory=set)  # each completes "not looked at: ..."
    guessed: bool = False  # a tensor's shape or data was made up, so a later objection may mean nothing
    passed_over: bool = False  # a step failed on a stand-in, so its memory was not counted
    own_classes_left_out: set[str] = field(default_factory=set)  # the keys of the config's auto_map
    plain_config: bool = False  # the config has none of its own class's defaults
    tokenizer_left_out: bool = False  # or it is not of its own class
    encoder_left_out: bool = False

    def note_fault(self, what: str) -> None:
        """Note a step that a stand-in could not finish. What it leaves behind is no longer vLLM's doing."""
        if what not in self.skipped:
            traceback.print_exc()
        self.skipped.add(what)
        self.guessed = self.passed_over = True


NOTES = Notes()
