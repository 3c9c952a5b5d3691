"""Plain data as YAML text that the spec reader reads back unchanged."""

from launchspec.editing._writer import Inline, block, inline

__all__ = ["Inline", "block", "inline"]
