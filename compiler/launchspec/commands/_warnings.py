"""What a command does with warnings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from launchspec.commands.reporting import print_problems
from launchspec.diagnostics import Report


@contextmanager
def printed_warnings() -> Iterator[Report]:
    """A report for a procedure's warnings. They are printed after the block, also where it fails."""
    report = Report()
    try:
        yield report
    finally:
        print_problems(report.problems)
