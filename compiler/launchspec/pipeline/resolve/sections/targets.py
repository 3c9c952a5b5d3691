"""Read `targets`: the files to write for a launch, each with its options."""

from __future__ import annotations

from launchspec.base.problems import Position, SourceFile
from launchspec.pipeline.resolve.launch.model import Target
from launchspec.pipeline.resolve.layers.edits import settle
from launchspec.pipeline.resolve.layers.merge import Section

# The position of the default target, which no spec names.
NOWHERE = Position(SourceFile("", ""))


def read(section: Section) -> tuple[Target, ...]:
    if not section.entries:
        return (Target("env", {}, NOWHERE),)
    entries = section.entries.items()
    return tuple(Target(name, settle(entry.data), entry.edit_of().key_at) for name, entry in entries if name)
