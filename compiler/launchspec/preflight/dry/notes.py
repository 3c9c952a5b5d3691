"""The state of one dry start: its stage, and what it has guessed or skipped so far."""

from __future__ import annotations

import traceback
from dataclasses import dataclass, field


@dataclass
class Notes:
    """Each forked process adds to a copy of its own."""

    stage: str = "arguments"  # then config, model, profile and pool
    libraries: set[str] = field(default_factory=set)  # the stubbed libraries that were called with tensors
    skipped: set[str] = field(default_factory=set)  # each completes "not looked at: ..."
    guessed: bool = False  # a tensor's shape or data was made up, so a later error may mean nothing
    step_failed: bool = False  # a step failed on a stand-in, so its memory was not counted
    own_classes_left_out: set[str] = field(default_factory=set)  # the keys of the config's auto_map
    plain_config: bool = False  # the config is of a generic class, without the model's defaults
    tokenizer_left_out: bool = False  # or replaced by a built-in class
    encoder_left_out: bool = False

    def note_failed_step(self, what: str) -> None:
        """Record a step that failed on a stand-in. Later errors may stem from that, not from the launch."""
        if what not in self.skipped:
            traceback.print_exc()
        self.skipped.add(what)
        self.guessed = self.step_failed = True


NOTES = Notes()
