"""`prefix` and `allow`: sections that are one list of words, which add up over the layers."""

from __future__ import annotations

from launchspec.base.rules import FINDINGS
from launchspec.pipeline.resolve.layers.edits import settle
from launchspec.pipeline.resolve.layers.merge import Section


def words(section: Section, key: str) -> tuple[str, ...]:
    """The distinct words that the layers gave a key."""
    return tuple(dict.fromkeys(settle(section.entries[key].data))) if key in section.entries else ()


def read_prefixes(section: Section) -> tuple[str, ...]:
    return words(section, "all")


def read_allow(section: Section) -> frozenset[str]:
    """The findings that are silenced. Another rule is left out, or it could hide its own error."""
    return FINDINGS.intersection(words(section, "all"))
