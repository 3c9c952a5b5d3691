"""Switches for the optimizations that shorten a start. Each is on unless its variable is 0."""

from __future__ import annotations

import enum
import os


class Shortcut(enum.Enum):
    EARLY_IMPORTS = "LAUNCHSPEC_EARLY_IMPORTS"
    SKIP_INSPECTION = "LAUNCHSPEC_SKIP_INSPECTION"
    SLOWEST_FIRST = "LAUNCHSPEC_SLOWEST_FIRST"
    OVERLAP = "LAUNCHSPEC_OVERLAP"
    FEWER_COLLECTIONS = "LAUNCHSPEC_FEWER_COLLECTIONS"
    KEEP_TUNING = "LAUNCHSPEC_KEEP_TUNING"
    FEWER_GUESSES = "LAUNCHSPEC_FEWER_GUESSES"

    @property
    def is_on(self) -> bool:
        return os.environ.get(self.value, "").strip().lower() not in ("0", "false", "no", "off")
